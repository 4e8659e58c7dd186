#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "cli/client/gateway.h"
#include "libs/tlog/checkpoint.h"
#include "libs/tlog/keys.h"

// Watches a log for forks, while trusting nothing but its key.
namespace tollbox::cli {

// A checkpoint that has been checked, with the key that signed it.
struct SignedHead {
  static absl::StatusOr<SignedHead> Open(std::string note, const tlog::VerifierKey& key);

  std::string note;
  tlog::VerifierKey key;
  tlog::Checkpoint checkpoint;
};

// The latest checkpoint. Unauthenticated: neither `trusted` nor a successor of it signed it.
absl::StatusOr<SignedHead> FetchHead(const Gateway& gateway, const tlog::VerifierKey& trusted);

// Nothing if the shorter log is proved to be the start of the longer, and otherwise what is wrong.
// An error means that the gateway could not be asked.
absl::StatusOr<std::optional<std::string>> FindFork(const Gateway& gateway,
                                                    const tlog::Checkpoint& remembered,
                                                    const tlog::Checkpoint& latest);

// Which of two consistent heads to remember. Unavailable: the served one is shorter and has another
// key, so that keeping the remembered one could bring a retired key back into trust.
absl::StatusOr<SignedHead> LaterOf(const SignedHead& remembered, const SignedHead& served);

}  // namespace tollbox::cli
