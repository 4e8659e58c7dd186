#pragma once

#include <deque>
#include <mutex>

#include "common/async/periodic.h"
#include "gateway/services/services.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::gateway {

// `admin` entries that the ledger did not take at once. They are offered again each second, in
// order. They are kept in memory, so a restart leaves only their lines in the gateway's own log.
// Thread-safe.
class Backlog {
 public:
  explicit Backlog(const Service& ledger) : ledger_(ledger) {}

  // Appends the entry now if the ledger answers promptly, and otherwise later. False if too many
  // wait already, and it was not taken.
  Task<bool> Add(ledger::v1::AppendEventRequest event);
  // Appends those that wait, and says whether the ledger took them all.
  Task<bool> Flush();

 private:
  const Service& ledger_;
  std::mutex mutex_;
  std::deque<ledger::v1::AppendEventRequest> waiting_;
  Periodic retries_{[this] {
    SyncWait(Flush());
    return absl::Seconds(1);
  }};
};

}  // namespace tollbox::gateway
