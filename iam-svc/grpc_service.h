#pragma once

#include <absl/status/statusor.h>

#include "common/async/task.h"
#include "iam-svc/decisions/authorizer.h"
#include "iam-svc/incidents/restrictions.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/store/store.h"
#include "iam-svc/telemetry/metrics.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::iam {

// The handlers of tollbox.iam.v1.IamService, and PatrolService.Screen. ResourceExhausted: too many
// calls are waiting.
class GrpcService {
 public:
  GrpcService(Store& store, Authorizer& authorizer, Metrics& metrics)
      : store_(store), authorizer_(authorizer), metrics_(metrics) {}

  Task<absl::StatusOr<v1::AuthenticateResponse>> Authenticate(v1::AuthenticateRequest request);
  Task<absl::StatusOr<incident::v1::ScreenResponse>> Screen(incident::v1::ScreenRequest request);
  Task<absl::StatusOr<v1::AuthorizeResponse>> Authorize(v1::AuthorizeRequest request);
  Task<absl::StatusOr<v1::CancelAuthorizationResponse>> CancelAuthorization(
      v1::CancelAuthorizationRequest request);
  Task<absl::StatusOr<v1::ListHiddenResponse>> ListHidden(v1::ListHiddenRequest request);
  Task<absl::StatusOr<v1::GetApprovalResponse>> GetApproval(v1::GetApprovalRequest request);

 private:
  Store& store_;
  Authorizer& authorizer_;
  Metrics& metrics_;
  Batcher<std::string_view, keys::Found> keys_{store_.LookingUp(keys::Find)};
  Batcher<incident::v1::Call, incident::v1::ScreenResponse> screens_{
      store_.LookingUp(incidents::Screen)};
};

}  // namespace tollbox::iam
