#pragma once

#include "common/rpc/server.h"
#include "iam-svc/sessions/sessions.h"
#include "iam-svc/store.h"

namespace tollbox::iam {

// The handlers of tollbox.session.v1.SessionService. Each is one transaction.
class SessionService {
 public:
  SessionService(Store& store, int64_t places_per_caller)
      : store_(store), places_per_caller_(places_per_caller) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<session::v1::AdmitSessionResponse>> Admit(
      session::v1::AdmitSessionRequest request);
  template <typename Request, typename Response,
            absl::StatusOr<Response> (*kStep)(postgres::Transaction&, const Request&, absl::Time)>
  Task<absl::StatusOr<Response>> Transact(Request request);

  Store& store_;
  const int64_t places_per_caller_;
};

}  // namespace tollbox::iam
