#include "ledger-svc/log/log_keys.h"

#include "libs/tlog/checkpoint.h"

namespace tollbox::ledger {

std::string LogKeys::SignCheckpoint(uint64_t size, std::string_view root) const {
  std::string note = tlog::SignCheckpoint(size, root, current);
  if (!cosigner) return note;
  const std::string other = tlog::SignCheckpoint(size, root, *cosigner);
  return note + other.substr(other.rfind("\n\n") + 2);
}

}  // namespace tollbox::ledger
