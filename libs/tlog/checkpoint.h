#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "libs/tlog/keys.h"

// C2SP checkpoints: a log's signed statement of its size and root. The origin is the key's name.
namespace tollbox::tlog {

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
