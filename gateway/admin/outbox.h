#pragma once

#include "common/async/periodic.h"
#include "common/rpc/client/client.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::gateway {

// Lets an `admin` entry wait for the ledger. iam-svc stores it meanwhile, so it outlives this
// gateway, and every gateway offers the waiting ones to the ledger each second. Thread-safe.
class AdminOutbox {
 public:
  AdminOutbox(rpc::Client iam, rpc::Client ledger)
      : iam_(std::move(iam)), ledger_(std::move(ledger)) {}

  // OK once the entry is sure to be appended: now if the ledger answers promptly, or else later.
  Task<absl::Status> Add(const ledger::v1::AppendEventRequest& event) const;
  // Appends all that wait, in order.
  Task<absl::Status> Flush() const;

 private:
  const rpc::Client iam_;
  const rpc::Client ledger_;
  const Periodic retries_{[this] {
    SyncWait(Flush()).IgnoreError();
    return absl::Seconds(1);
  }};
};

}  // namespace tollbox::gateway
