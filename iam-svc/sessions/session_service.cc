#include "iam-svc/sessions/session_service.h"

namespace tollbox::iam {

using namespace session::v1;

Task<absl::StatusOr<AdmitSessionResponse>> SessionService::Admit(AdmitSessionRequest request) {
  co_return co_await store_.Transact([&](postgres::Transaction& transaction, absl::Time now) {
    return sessions::Admit(transaction, request, now, places_per_caller_);
  });
}

template <typename Request, typename Response,
          absl::StatusOr<Response> (*kStep)(postgres::Transaction&, const Request&, absl::Time)>
Task<absl::StatusOr<Response>> SessionService::Transact(Request request) {
  co_return co_await store_.Transact([&](postgres::Transaction& transaction, absl::Time now) {
    return kStep(transaction, request, now);
  });
}

void SessionService::AddTo(rpc::Server& server) {
  using Self = SessionService;
  server.Handle(
      *this, &Self::Admit,
      &Self::Transact<ActivateSessionRequest, ActivateSessionResponse, sessions::Activate>,
      &Self::Transact<AbandonSessionRequest, AbandonSessionResponse, sessions::Abandon>,
      &Self::Transact<PatrolSessionsRequest, PatrolSessionsResponse, sessions::Patrol>,
      &Self::Transact<ReportSessionsRequest, ReportSessionsResponse, sessions::Report>,
      &Self::Transact<IssueTokenRequest, IssueTokenResponse, sessions::IssueToken>,
      &Self::Transact<FindSessionRequest, FindSessionResponse, sessions::Find>,
      &Self::Transact<ExtendSessionRequest, ExtendSessionResponse, sessions::Extend>,
      &Self::Transact<EndSessionRequest, EndSessionResponse, sessions::End>,
      &Self::Transact<ListSessionsRequest, ListSessionsResponse, sessions::List>);
}

}  // namespace tollbox::iam
