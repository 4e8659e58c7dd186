#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "libs/tlog/keys.h"

// C2SP signed notes: text, an empty line, and a line for each signature.
// A checkpoint is a note in which a log states its size and root. Its origin is the key's name.
namespace tollbox::tlog {

// REQUIRES: `text` ends with a line feed.
std::string SignNote(std::string_view text, const SignerKey& key);

// The note's text, if `key` signed it. Signatures by other keys are skipped.
// InvalidArgument: it is not a note. Unauthenticated: that key did not sign this text.
absl::StatusOr<std::string> OpenNote(std::string_view note, const VerifierKey& key);

struct Checkpoint {
  // Reads the first three lines, and checks no signature. InvalidArgument: malformed.
  static absl::StatusOr<Checkpoint> Parse(std::string_view text);
  // Those lines, which are what is signed.
  std::string Body() const;

  std::string origin;
  uint64_t size = 0;
  std::string root;
};

std::string SignCheckpoint(uint64_t size, std::string_view root, const SignerKey& key);

// InvalidArgument: malformed. Unauthenticated: not signed by `key`, or about another log.
absl::StatusOr<Checkpoint> OpenCheckpoint(std::string_view note, const VerifierKey& key);

}  // namespace tollbox::tlog
