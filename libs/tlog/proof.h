#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "libs/tlog/checkpoint.h"
#include "libs/tlog/keys.h"

// C2SP tlog-proofs: all that it takes to check, offline, that an entry is in a log.
namespace tollbox::tlog {

struct Proof {
  uint64_t index = 0;
  // The inclusion proof, at the checkpoint's size.
  std::vector<std::string> hashes;
  // A signed note.
  std::string checkpoint;
};

std::string FormatProof(const Proof& proof);

// Checks the form alone. A byte-order mark, CRLF, and lost or added final line feeds are forgiven:
// the signature still has to match the text that is left.
absl::StatusOr<Proof> ParseProof(std::string_view text);

struct Inclusion {
  uint64_t index = 0;
  Checkpoint checkpoint;
};

// Succeeds only if `proof_text` shows that `entry` is in the log that `key` signs.
// InvalidArgument: malformed. Unauthenticated: it does not show that.
absl::StatusOr<Inclusion> VerifyProof(std::string_view entry, std::string_view proof_text,
                                      const VerifierKey& key);

}  // namespace tollbox::tlog
