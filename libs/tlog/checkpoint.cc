#include "libs/tlog/checkpoint.h"

#include <absl/log/absl_check.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "libs/text/text.h"
#include "libs/tlog/encoding.h"
#include "libs/tlog/merkle.h"

namespace tollbox::tlog {
namespace {

constexpr std::string_view kSignaturePrefix = "— ";
constexpr size_t kMaxSignatures = 100;

absl::Status NotANote(std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("not a signed note: ", why));
}

}  // namespace

std::string SignNote(std::string_view text, const SignerKey& key) {
  ABSL_CHECK(text.ends_with('\n'));
  return absl::StrCat(text, "\n", kSignaturePrefix, key.verifier().name(), " ",
                      absl::Base64Escape(key.verifier().id() + key.Sign(text)), "\n");
}

absl::StatusOr<std::string> OpenNote(std::string_view note, const VerifierKey& key) {
  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\n'; };
  if (!text::IsValidUtf8(note) || std::ranges::any_of(note, is_control)) {
    return NotANote("it must be UTF-8, with no control character but line feeds");
  }
  const size_t gap = note.rfind("\n\n");
  if (gap == std::string_view::npos) return NotANote("an empty line must precede the signatures");
  const std::string_view text = note.substr(0, gap + 1);
  std::string_view signatures = note.substr(gap + 2);
  if (!absl::ConsumeSuffix(&signatures, "\n")) return NotANote("it must end with a signature line");
  const std::vector<std::string_view> lines = absl::StrSplit(signatures, '\n');
  if (lines.size() > kMaxSignatures) return NotANote("it has too many signatures");

  bool verified = false;
  for (std::string_view line : lines) {
    const bool has_prefix = absl::ConsumePrefix(&line, kSignaturePrefix);
    const std::pair<std::string_view, std::string_view> fields =
        absl::StrSplit(line, absl::MaxSplits(' ', 1));
    const std::optional<std::string> signature = ParseBase64(fields.second);
    if (!has_prefix || !IsValidKeyName(fields.first) || !signature ||
        signature->size() <= kKeyIdBytes) {
      return NotANote("a signature line is malformed");
    }
    if (fields.first != key.name() || !signature->starts_with(key.id())) continue;
    if (!key.Verify(text, signature->substr(kKeyIdBytes))) {
      return absl::UnauthenticatedError("the signature does not match the signed text");
    }
    verified = true;
  }
  if (!verified) {
    return absl::UnauthenticatedError(absl::StrCat("not signed by the key ", key.ToString()));
  }
  return std::string(text);
}

absl::StatusOr<Checkpoint> Checkpoint::Parse(std::string_view text) {
  // Any lines after the third are extensions.
  std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  lines.resize(3);
  const std::optional<uint64_t> size = ParseDecimal(lines[1]);
  const std::optional<std::string> root = ParseBase64(lines[2]);
  if (!size || !root || root->size() != kHashBytes) {
    return absl::InvalidArgumentError(
        "not a checkpoint: its lines must be an origin, a size and a base64 root hash");
  }
  return Checkpoint{std::string(lines[0]), *size, *root};
}

std::string Checkpoint::Body() const {
  return absl::StrCat(origin, "\n", size, "\n", absl::Base64Escape(root), "\n");
}

std::string SignCheckpoint(uint64_t size, std::string_view root, const SignerKey& key) {
  return SignNote(Checkpoint{key.verifier().name(), size, std::string(root)}.Body(), key);
}

absl::StatusOr<Checkpoint> OpenCheckpoint(std::string_view note, const VerifierKey& key) {
  ABSL_ASSIGN_OR_RETURN(const std::string body, OpenNote(note, key));
  ABSL_ASSIGN_OR_RETURN(Checkpoint checkpoint, Checkpoint::Parse(body));
  if (checkpoint.origin != key.name()) {
    return absl::UnauthenticatedError(absl::StrCat(
        "the checkpoint is of the log ", text::Quote(checkpoint.origin), ", not ", key.name()));
  }
  return checkpoint;
}

}  // namespace tollbox::tlog
