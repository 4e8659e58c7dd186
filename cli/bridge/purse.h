#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include "libs/evm/signature.h"
#include "libs/json/value.h"

namespace tollbox::cli {

// A wallet that signs no more than its caps allow. A payment counts once it is signed, whatever the
// server says became of it, since the server could still collect it. Thread-safe.
class Purse {
 public:
  // In millionths of a dollar.
  struct Caps {
    int64_t each = 0;
    int64_t total = 0;
  };

  Purse(evm::PrivateKey wallet, Caps caps) : wallet_(wallet), caps_(caps) {}

  // Gives an x402 payment for the offer. FailedPrecondition says why there is none.
  absl::StatusOr<json::Value> Pay(const json::Value& offer, absl::Time now);

 private:
  const evm::PrivateKey wallet_;
  const Caps caps_;
  absl::Mutex mutex_;
  int64_t signed_for_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tollbox::cli
