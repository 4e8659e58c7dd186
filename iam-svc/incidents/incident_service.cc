#include "iam-svc/incidents/incident_service.h"

#include "iam-svc/incidents/restrictions.h"

namespace tollbox::iam {

using namespace incident::v1;

template <typename Request, typename Response,
          absl::StatusOr<Response> (*kStep)(postgres::Transaction&, const Request&, absl::Time)>
Task<absl::StatusOr<Response>> IncidentService::Transact(Request request) {
  co_return co_await store_.Transact([&](postgres::Transaction& transaction, absl::Time now) {
    return kStep(transaction, request, now);
  });
}

Task<absl::StatusOr<ScreenResponse>> IncidentService::Screen(ScreenRequest request) {
  return screens_.Submit(std::move(*request.mutable_call()));
}

void IncidentService::AddTo(rpc::Server& server) {
  using Self = IncidentService;
  server.Handle(*this, &Self::Transact<BlockPayerRequest, BlockPayerResponse, incidents::Block>,
                &Self::Transact<UnblockPayerRequest, UnblockPayerResponse, incidents::Unblock>,
                &Self::Transact<PauseRequest, PauseResponse, incidents::Pause>,
                &Self::Transact<ResumeRequest, ResumeResponse, incidents::Resume>,
                &Self::Transact<ListRestrictionsRequest, ListRestrictionsResponse, incidents::List>,
                &Self::Screen, &Self::Transact<PatrolRequest, PatrolResponse, incidents::Patrol>);
}

}  // namespace tollbox::iam
