#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>

#include "common/async/task.h"
#include "common/async/worker_pool.h"
#include "iam-svc/decisions/authorizer.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/limits/counters.h"
#include "iam-svc/metrics.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::iam {

// The handlers of tollbox.iam.v1.IamService. ResourceExhausted: too many calls are waiting.
class GrpcService {
 public:
  GrpcService(Keys& keys, const Authorizer& authorizer, Counters& counters, Metrics& metrics,
              std::function<absl::Time()> clock);

  Task<absl::StatusOr<v1::AuthenticateResponse>> Authenticate(v1::AuthenticateRequest request);
  Task<absl::StatusOr<v1::AuthorizeResponse>> Authorize(v1::AuthorizeRequest request);
  Task<absl::StatusOr<v1::CancelAuthorizationResponse>> CancelAuthorization(
      v1::CancelAuthorizationRequest request);

 private:
  Keys& keys_;
  const Authorizer& authorizer_;
  Counters& counters_;
  Metrics& metrics_;
  const std::function<absl::Time()> clock_;
  WorkerPool workers_;
};

}  // namespace tollbox::iam
