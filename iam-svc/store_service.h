#pragma once

#include "common/rpc/server/server.h"
#include "iam-svc/store/store.h"
#include "tollbox/session/v1/session.pb.h"

namespace tollbox::iam {

// Serves the calls that are one transaction and nothing else: those about sessions, the operator's
// restrictions, and admin entries that wait for the ledger.
class StoreService {
 public:
  StoreService(Store& store, int64_t sessions_per_caller)
      : store_(store), sessions_per_caller_(sessions_per_caller) {}

  void AddTo(rpc::Server& server);

 private:
  template <typename Request, typename Response>
  using Step = absl::StatusOr<Response> (*)(postgres::Transaction&, const Request&, absl::Time);

  template <auto kStep, typename Request, typename Response>
  Task<absl::StatusOr<Response>> Transact(Request request);
  // The instance of Transact that fits kStep, which is passed again for its types to be deduced.
  template <auto kStep, typename Request, typename Response>
  static auto HandlerOf(Step<Request, Response>) {
    return &StoreService::Transact<kStep, Request, Response>;
  }
  template <auto... kSteps>
  void Serve(rpc::Server& server) {
    server.Handle(*this, HandlerOf<kSteps>(kSteps)...);
  }
  Task<absl::StatusOr<session::v1::AdmitSessionResponse>> Admit(
      session::v1::AdmitSessionRequest request);

  Store& store_;
  const int64_t sessions_per_caller_;
};

}  // namespace tollbox::iam
