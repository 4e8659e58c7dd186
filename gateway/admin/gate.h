#pragma once

#include <string>
#include <string_view>

#include "common/async/periodic.h"
#include "common/rpc/client/client.h"
#include "common/rpc/server/server.h"
#include "gateway/pipeline/pipeline.h"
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

// What every call on the admin port goes through. Thread-safe.
class AdminGate {
 public:
  AdminGate(const Pipeline& pipeline, const Services& services)
      : pipeline_(pipeline),
        services_(services),
        outbox_(services.iam.client(), services.ledger.client()) {}

  // Checks that the call has an admin key, and notes it in the gateway's log.
  Task<absl::Status> AdmitRead(std::string_view action, rpc::Context& context) const;
  // The same, and then appends an `admin` entry, so that no change is ever made off the record.
  // `action` is public. `target` is kept in the private index. A change that stops something is
  // admitted while the ledger is down, and its entry follows.
  Task<absl::Status> AdmitChange(std::string_view action, std::string_view target,
                                 rpc::Context& context) const;

 private:
  Task<Answer<job::v1::Caller>> Admit(std::string_view action, const Origin& origin) const;

  const Pipeline& pipeline_;
  const Services& services_;
  const AdminOutbox outbox_;
};

}  // namespace tollbox::gateway
