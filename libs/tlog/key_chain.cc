#include "libs/tlog/key_chain.h"

#include <absl/strings/str_cat.h>

#include <ranges>

#include "libs/json/json.h"
#include "libs/tlog/proof.h"

namespace tollbox::tlog {

void KeyChain::Follow(std::string_view entry, std::string_view proof) {
  Link& newest = links_.back();
  const absl::StatusOr<Inclusion> inclusion = VerifyProof(entry, proof, newest.key);
  if (!inclusion.ok()) return;
  const json::Value fields = json::Parse(entry).value_or(nullptr);
  absl::StatusOr<VerifierKey> next = VerifierKey::Parse(fields["key"].Text());
  if (fields["kind"].Text() != kKeyKind || fields["previousKey"].Text() != newest.key.ToString() ||
      !next.ok() || next->name() != newest.key.name()) {
    return;
  }
  newest.last_size = inclusion->index + 1;
  links_.push_back({*std::move(next)});
}

absl::StatusOr<VerifierKey> KeyChain::SignerOf(std::string_view checkpoint) const {
  absl::Status refusal;
  for (const auto& [key, last_size] : std::views::reverse(links_)) {
    const absl::StatusOr<Checkpoint> opened = OpenCheckpoint(checkpoint, key);
    if (opened.ok() && opened->size <= last_size) return key;
    if (opened.ok()) {
      return absl::UnauthenticatedError(absl::StrCat("signed only by ", key.ToString(),
                                                     ", which was retired at size ", last_size));
    }
    refusal.Update(opened.status());
  }
  return refusal;
}

}  // namespace tollbox::tlog
