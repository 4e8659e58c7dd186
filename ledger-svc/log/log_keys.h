#pragma once

#include <optional>

#include "libs/tlog/keys.h"

namespace tollbox::ledger {

// The key that signs the log, and any that it takes over from.
struct LogKeys {
  LogKeys(tlog::SignerKey key) : current(std::move(key)) {}

  tlog::SignerKey current;
  // A log that is found under this key is handed over to the current one.
  std::optional<tlog::VerifierKey> previous;
  // Its private half, unless that was lost. It signs each checkpoint too.
  std::optional<tlog::SignerKey> cosigner;
  // The previous key has another origin, and the operator means the log to go on under this one.
  bool renames = false;
};

}  // namespace tollbox::ledger
