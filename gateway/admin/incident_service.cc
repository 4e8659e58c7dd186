#include "gateway/admin/incident_service.h"

#include <absl/strings/strip.h>

#include "common/async/when.h"
#include "gateway/grpc/door.h"

namespace tollbox::gateway {
namespace {

using namespace incident::v1;

std::string_view TargetOf(const auto& request) {
  if constexpr (requires { request.payer(); }) {
    return request.payer();
  } else {
    return request.operation();
  }
}

}  // namespace

template <typename Request, typename Response>
Task<absl::StatusOr<Response>> IncidentService::Change(Request request, rpc::Context& context) {
  const std::string_view action = absl::StripSuffix(request.GetDescriptor()->name(), "Request");
  CO_RETURN_IF_ERROR(co_await gate_.AdmitChange(action, TargetOf(request), context));
  absl::StatusOr<Response> response = co_await Forward<Response>(iam_, request);
  if (!response.ok()) co_return response;
  LogChange(action, TargetOf(request));
  co_await WhenAll(enforcer_.Patrol(), sessions_.Patrol());
  co_return response;
}

Task<absl::StatusOr<ListRestrictionsResponse>> IncidentService::ListRestrictions(
    ListRestrictionsRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("ListRestrictions", context));
  co_return co_await Forward<ListRestrictionsResponse>(iam_, request);
}

Task<absl::StatusOr<ListOpenSessionsResponse>> IncidentService::ListOpenSessions(
    ListOpenSessionsRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("ListOpenSessions", context));
  session::v1::ListSessionsRequest list;
  list.set_key_id(request.key_id());
  list.set_page_token(request.page_token());
  CO_ASSIGN_OR_RETURN(auto page, co_await Forward<session::v1::ListSessionsResponse>(iam_, list));
  ListOpenSessionsResponse response;
  *response.mutable_sessions() = std::move(*page.mutable_sessions());
  response.set_next_page_token(page.next_page_token());
  co_return response;
}

Task<absl::StatusOr<KillSessionResponse>> IncidentService::KillSession(KillSessionRequest request,
                                                                       rpc::Context& context) {
  const std::string& id = request.session_id();
  CO_RETURN_IF_ERROR(co_await gate_.AdmitChange("KillSession", id, context));
  Answer<Session> ended = co_await sessions_.End(id, session::v1::STATE_KILLED);
  if (!ended && KindOf(ended.error()) == ProblemKind::kNotFound) {
    co_return absl::NotFoundError("no session has that id; `tollbox sessions list` shows them");
  }
  if (!ended) co_return ToStatus(ended.error(), context);
  LogChange("KillSession", id);
  KillSessionResponse response;
  response.set_sandbox_destroyed(!HasSandbox(*ended));
  *response.mutable_session() = *std::move(ended);
  co_return response;
}

void IncidentService::AddTo(rpc::Server& server) {
  using Self = IncidentService;
  server.Handle(*this, &Self::Change<BlockPayerRequest, BlockPayerResponse>,
                &Self::Change<UnblockPayerRequest, UnblockPayerResponse>,
                &Self::Change<PauseRequest, PauseResponse>,
                &Self::Change<ResumeRequest, ResumeResponse>, &Self::ListRestrictions,
                &Self::ListOpenSessions, &Self::KillSession);
}

}  // namespace tollbox::gateway
