#pragma once

#include <string>
#include <string_view>

#include "common/rpc/server/server.h"
#include "gateway/admin/outbox.h"
#include "gateway/pipeline/pipeline.h"

namespace tollbox::gateway {

// What every call on the admin port goes through. Thread-safe.
//
//   CO_RETURN_IF_ERROR(co_await gate.AdmitChange("RevokeKey", request.key_id(), context));
//   co_return co_await Forward<RevokeKeyResponse>(services.iam, request);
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

// For the operator to repeat after a restore. Call it only once the change is made: until then
// `target` may be a secret that was pasted in place of an id.
void LogChange(std::string_view action, std::string_view target);

// Calls a service for an administrator, who may see why it refused or failed.
template <typename Response>
Task<absl::StatusOr<Response>> Forward(const Service& service,
                                       const google::protobuf::Message& request,
                                       absl::Duration timeout = kCallTimeout) {
  return service.client().Call<Response>(request, timeout);
}

}  // namespace tollbox::gateway
