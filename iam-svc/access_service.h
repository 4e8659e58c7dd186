#pragma once

#include <absl/status/statusor.h>

#include "common/async/task.h"
#include "iam-svc/store/store.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::iam {

// The handlers of tollbox.iam.v1.AccessService. Whoever calls has been admitted by the gateway.
class AccessService {
 public:
  AccessService(Store& store, absl::Duration approval_ttl)
      : store_(store), approval_ttl_(approval_ttl) {}

  Task<absl::StatusOr<v1::CreateKeyResponse>> CreateKey(v1::CreateKeyRequest request);
  Task<absl::StatusOr<v1::ListKeysResponse>> ListKeys(v1::ListKeysRequest request);
  Task<absl::StatusOr<v1::RevokeKeyResponse>> RevokeKey(v1::RevokeKeyRequest request);
  Task<absl::StatusOr<v1::SetKeyPolicyResponse>> SetKeyPolicy(v1::SetKeyPolicyRequest request);
  Task<absl::StatusOr<v1::ListApprovalsResponse>> ListApprovals(v1::ListApprovalsRequest request);
  Task<absl::StatusOr<v1::DecideApprovalResponse>> DecideApproval(
      v1::DecideApprovalRequest request);

 private:
  Store& store_;
  const absl::Duration approval_ttl_;
};

}  // namespace tollbox::iam
