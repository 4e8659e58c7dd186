#include "gateway/admin/admin_service.h"

#include <absl/strings/strip.h>

#include "common/async/when.h"
#include "common/telemetry/log.h"
#include "gateway/grpc/door.h"
#include "gateway/services/enforcer.h"
#include "tollbox/history/v1/history.pb.h"
#include "tollbox/iam/v1/iam.pb.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::gateway {
namespace {

// For the calls that wait on a chain.
constexpr absl::Duration kChainTimeout = absl::Minutes(5);

std::string_view ActionOf(const google::protobuf::Message& request) {
  return absl::StripSuffix(request.GetDescriptor()->name(), "Request");
}
std::string_view ActionOf(const iam::v1::DecideApprovalRequest& request) {
  return request.approve() ? "ApproveRequest" : "DenyRequest";
}

std::string_view TargetOf(const iam::v1::CreateKeyRequest& it) { return it.grant().name(); }
std::string_view TargetOf(const iam::v1::RevokeKeyRequest& it) { return it.key_id(); }
std::string_view TargetOf(const iam::v1::SetKeyPolicyRequest& it) { return it.key_id(); }
std::string_view TargetOf(const iam::v1::DecideApprovalRequest& it) { return it.approval_id(); }
std::string_view TargetOf(const incident::v1::BlockPayerRequest& it) { return it.payer(); }
std::string_view TargetOf(const incident::v1::UnblockPayerRequest& it) { return it.payer(); }
std::string_view TargetOf(const incident::v1::PauseRequest& it) { return it.operation(); }
std::string_view TargetOf(const incident::v1::ResumeRequest& it) { return it.operation(); }

// For the operator to repeat after a restore. Call it only once the change is made: until then
// `target` may be a secret that was pasted in place of an id.
void LogChange(std::string_view action, std::string_view target) {
  log::Info("admin change", {{"action", action}, {"target", target}});
}

// Calls a service for an administrator, who may see why it refused or failed.
template <typename Response>
Task<absl::StatusOr<Response>> Forward(const Service& service,
                                       const google::protobuf::Message& request,
                                       absl::Duration timeout = kCallTimeout) {
  return service.client().Call<Response>(request, timeout);
}

}  // namespace

template <auto kService, typename Request, typename Response>
Task<absl::StatusOr<Response>> AdminService::Read(Request request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead(ActionOf(request), context));
  co_return co_await Forward<Response>(services_.*kService, request);
}

template <typename Request, typename Response>
Task<absl::StatusOr<Response>> AdminService::Change(Request request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitChange(ActionOf(request), TargetOf(request), context));
  absl::StatusOr<Response> response = co_await Forward<Response>(services_.iam, request);
  if (response.ok()) LogChange(ActionOf(request), TargetOf(request));
  co_return response;
}

template <typename Request, typename Response>
Task<absl::StatusOr<Response>> AdminService::Enforce(Request request, rpc::Context& context) {
  auto response = co_await Change<Request, Response>(std::move(request), context);
  if (response.ok()) co_await WhenAll(services_.enforcer->Patrol(), patrol_.Round());
  co_return response;
}

void AdminService::AddTo(rpc::Server& server) {
  using namespace history::v1;
  using namespace iam::v1;
  using namespace incident::v1;
  using namespace ledger::v1;
  using Self = AdminService;
  server.Handle(*this, &Self::GetStatus, &Self::Reconcile, &Self::RefundJob, &Self::Prune,
                &Self::ListOpenSessions, &Self::KillSession,
                &Self::Read<&Services::iam, ListKeysRequest, ListKeysResponse>,
                &Self::Read<&Services::iam, ListApprovalsRequest, ListApprovalsResponse>,
                &Self::Read<&Services::iam, ListRestrictionsRequest, ListRestrictionsResponse>,
                &Self::Read<&Services::ledger, SearchJobsRequest, SearchJobsResponse>,
                &Self::Read<&Services::ledger, GetStoryRequest, GetStoryResponse>,
                &Self::Read<&Services::ledger, GetRevenueRequest, GetRevenueResponse>,
                &Self::Read<&Services::payment, books::v1::GetGasSpentRequest,
                            books::v1::GetGasSpentResponse>,
                &Self::Read<&Services::ledger, ReadLogRequest, ReadLogResponse>,
                &Self::Read<&Services::ledger, FindEntriesRequest, FindEntriesResponse>,
                &Self::Change<CreateKeyRequest, CreateKeyResponse>,
                &Self::Change<SetKeyPolicyRequest, SetKeyPolicyResponse>,
                &Self::Change<DecideApprovalRequest, DecideApprovalResponse>,
                &Self::Enforce<RevokeKeyRequest, RevokeKeyResponse>,
                &Self::Enforce<BlockPayerRequest, BlockPayerResponse>,
                &Self::Enforce<UnblockPayerRequest, UnblockPayerResponse>,
                &Self::Enforce<PauseRequest, PauseResponse>,
                &Self::Enforce<ResumeRequest, ResumeResponse>);
}

Task<absl::StatusOr<admin::v1::GetStatusResponse>> AdminService::GetStatus(
    admin::v1::GetStatusRequest, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("GetStatus", context));
  admin::v1::GetStatusResponse response;
  for (const auto& [service, status] : co_await services_.CheckHealth()) {
    admin::v1::ServiceStatus& reported = *response.add_services();
    reported.set_name(service);
    reported.set_serving(status.ok());
    reported.set_detail(status.message());
  }
  co_return response;
}

Task<absl::StatusOr<books::v1::ReconcileResponse>> AdminService::Reconcile(
    books::v1::ReconcileRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("Reconcile", context));
  co_return co_await Forward<books::v1::ReconcileResponse>(services_.payment, request,
                                                           kChainTimeout);
}

Task<absl::StatusOr<books::v1::RefundJobResponse>> AdminService::RefundJob(
    books::v1::RefundJobRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitChange("RefundJob", request.job_id(), context));
  co_return co_await Forward<books::v1::RefundJobResponse>(services_.payment, request,
                                                           kChainTimeout);
}

Task<absl::StatusOr<books::v1::PruneResponse>> AdminService::Prune(books::v1::PruneRequest request,
                                                                   rpc::Context& context) {
  const std::string before =
      absl::FormatTime(absl::FromUnixSeconds(request.before().seconds()), absl::UTCTimeZone());
  CO_RETURN_IF_ERROR(co_await gate_.AdmitChange("Prune", before, context));
  co_return co_await Forward<books::v1::PruneResponse>(services_.payment, request, kChainTimeout);
}

Task<absl::StatusOr<incident::v1::ListOpenSessionsResponse>> AdminService::ListOpenSessions(
    incident::v1::ListOpenSessionsRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("ListOpenSessions", context));
  session::v1::ListSessionsRequest list;
  list.set_key_id(request.key_id());
  list.set_page_token(request.page_token());
  CO_ASSIGN_OR_RETURN(auto page,
                      co_await Forward<session::v1::ListSessionsResponse>(services_.iam, list));
  incident::v1::ListOpenSessionsResponse response;
  *response.mutable_sessions() = std::move(*page.mutable_sessions());
  // Its variables may be its owner's secrets.
  for (Session& session : *response.mutable_sessions())
    session.mutable_terms()->clear_environment();
  response.set_next_page_token(page.next_page_token());
  co_return response;
}

Task<absl::StatusOr<incident::v1::KillSessionResponse>> AdminService::KillSession(
    incident::v1::KillSessionRequest request, rpc::Context& context) {
  const std::string& id = request.session_id();
  CO_RETURN_IF_ERROR(co_await gate_.AdmitChange("KillSession", id, context));
  Answer<Session> ended = co_await sessions_.End(id, session::v1::STATE_KILLED);
  if (!ended && KindOf(ended.error()) == ProblemKind::kNotFound) {
    co_return absl::NotFoundError("no session has that id; `tollbox sessions list` shows them");
  }
  if (!ended) co_return ToStatus(ended.error(), context);
  LogChange("KillSession", id);
  incident::v1::KillSessionResponse response;
  response.set_sandbox_destroyed(!HasSandbox(*ended));
  *response.mutable_session() = *std::move(ended);
  co_return response;
}

}  // namespace tollbox::gateway
