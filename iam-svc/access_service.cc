#include "iam-svc/access_service.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"
#include "iam-svc/approvals/approvals.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/policies/rule_set.h"

namespace tollbox::iam {
namespace {

using postgres::Transaction;

// Empty, for the server's policy, if the request brings none.
absl::StatusOr<std::string> StorePolicyOf(Transaction& transaction, const auto& request) {
  return request.has_policy() ? StorePolicy(transaction, request.policy()) : std::string();
}

}  // namespace

Task<absl::StatusOr<v1::CreateKeyResponse>> AccessService::CreateKey(v1::CreateKeyRequest request) {
  const auto create = [&](Transaction& transaction,
                          absl::Time now) -> absl::StatusOr<v1::CreateKeyResponse> {
    ABSL_ASSIGN_OR_RETURN(const std::string policy, StorePolicyOf(transaction, request));
    return keys::Create(transaction, request.grant(), policy, now);
  };
  CO_ASSIGN_OR_RETURN(v1::CreateKeyResponse response, co_await store_.Transact(create));
  log::Info("key created", {{"key_id", response.key().id()}, {"policy", response.key().policy()}});
  co_return response;
}

Task<absl::StatusOr<v1::ListKeysResponse>> AccessService::ListKeys(v1::ListKeysRequest request) {
  co_return co_await store_.Transact([&](Transaction& transaction, absl::Time now) {
    return keys::List(transaction, request, now);
  });
}

Task<absl::StatusOr<v1::RevokeKeyResponse>> AccessService::RevokeKey(v1::RevokeKeyRequest request) {
  const auto revoke = [&](Transaction& transaction, absl::Time now) {
    return keys::Revoke(transaction, request.key_id(), now);
  };
  v1::RevokeKeyResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_key(), co_await store_.Transact(revoke));
  log::Info("key revoked", {{"key_id", response.key().id()}});
  co_return response;
}

Task<absl::StatusOr<v1::SetKeyPolicyResponse>> AccessService::SetKeyPolicy(
    v1::SetKeyPolicyRequest request) {
  const auto set = [&](Transaction& transaction, absl::Time) -> absl::StatusOr<v1::Key> {
    ABSL_ASSIGN_OR_RETURN(const std::string policy, StorePolicyOf(transaction, request));
    return keys::SetPolicy(transaction, request.key_id(), policy);
  };
  v1::SetKeyPolicyResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_key(), co_await store_.Transact(set));
  log::Info("key's policy set",
            {{"key_id", response.key().id()}, {"policy", response.key().policy()}});
  co_return response;
}

Task<absl::StatusOr<v1::ListApprovalsResponse>> AccessService::ListApprovals(
    v1::ListApprovalsRequest request) {
  co_return co_await store_.Transact([&](Transaction& transaction, absl::Time now) {
    return approvals::List(transaction, request, now);
  });
}

Task<absl::StatusOr<v1::DecideApprovalResponse>> AccessService::DecideApproval(
    v1::DecideApprovalRequest request) {
  const auto decide = [&](Transaction& transaction, absl::Time now) {
    return approvals::Decide(transaction, request, now, approval_ttl_);
  };
  v1::DecideApprovalResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_approval(), co_await store_.Transact(decide));
  log::Info("approval decided",
            {{"approval_id", response.approval().id()}, {"approved", request.approve()}});
  co_return response;
}

}  // namespace tollbox::iam
