#include "gateway/admin/access_service.h"

#include <absl/strings/strip.h>

#include "common/async/when.h"
#include "gateway/services/enforcer.h"

namespace tollbox::gateway {
namespace {

namespace v1 = iam::v1;

std::string_view ActionOf(const google::protobuf::Message& request) {
  return absl::StripSuffix(request.GetDescriptor()->name(), "Request");
}
std::string_view ActionOf(const v1::DecideApprovalRequest& request) {
  return request.approve() ? "ApproveRequest" : "DenyRequest";
}

std::string_view TargetOf(const v1::CreateKeyRequest& request) { return request.grant().name(); }
std::string_view TargetOf(const v1::RevokeKeyRequest& request) { return request.key_id(); }
std::string_view TargetOf(const v1::SetKeyPolicyRequest& request) { return request.key_id(); }
std::string_view TargetOf(const v1::DecideApprovalRequest& request) {
  return request.approval_id();
}

}  // namespace

template <typename Request, typename Response>
Task<absl::StatusOr<Response>> AccessService::Read(Request request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead(ActionOf(request), context));
  co_return co_await Forward<Response>(iam_, request);
}

template <typename Request, typename Response>
Task<absl::StatusOr<Response>> AccessService::Change(Request request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitChange(ActionOf(request), TargetOf(request), context));
  absl::StatusOr<Response> response = co_await Forward<Response>(iam_, request);
  if (response.ok()) LogChange(ActionOf(request), TargetOf(request));
  co_return response;
}

// The round ends its sessions, and its jobs on this gateway. The other gateways follow in theirs.
Task<absl::StatusOr<v1::RevokeKeyResponse>> AccessService::RevokeKey(v1::RevokeKeyRequest request,
                                                                     rpc::Context& context) {
  auto revoked = co_await Change<v1::RevokeKeyRequest, v1::RevokeKeyResponse>(request, context);
  if (revoked.ok()) co_await WhenAll(sessions_.services().enforcer->Patrol(), sessions_.Patrol());
  co_return revoked;
}

void AccessService::AddTo(rpc::Server& server) {
  server.Handle(*this, &AccessService::Change<v1::CreateKeyRequest, v1::CreateKeyResponse>,
                &AccessService::Read<v1::ListKeysRequest, v1::ListKeysResponse>,
                &AccessService::RevokeKey,
                &AccessService::Change<v1::SetKeyPolicyRequest, v1::SetKeyPolicyResponse>,
                &AccessService::Read<v1::ListApprovalsRequest, v1::ListApprovalsResponse>,
                &AccessService::Change<v1::DecideApprovalRequest, v1::DecideApprovalResponse>);
}

}  // namespace tollbox::gateway
