#pragma once

#include "common/rpc/server.h"
#include "iam-svc/incidents/patrol.h"
#include "iam-svc/store.h"

namespace tollbox::iam {

// Serves RestrictionService and PatrolService, each call in one transaction.
class IncidentService {
 public:
  explicit IncidentService(Store& store) : store_(store) {}
  void AddTo(rpc::Server& server);

 private:
  template <typename Request, typename Response,
            absl::StatusOr<Response> (*kStep)(postgres::Transaction&, const Request&, absl::Time)>
  Task<absl::StatusOr<Response>> Transact(Request request);
  Task<absl::StatusOr<incident::v1::ScreenResponse>> Screen(incident::v1::ScreenRequest request);

  Store& store_;
  Batcher<incident::v1::Call, incident::v1::ScreenResponse> screens_{
      store_.LookingUp(incidents::Screen)};
};

}  // namespace tollbox::iam
