#include "libs/tlog/checkpoint.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "libs/text/text.h"
#include "libs/tlog/encoding.h"
#include "libs/tlog/merkle.h"
#include "libs/tlog/note.h"

namespace tollbox::tlog {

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
