#pragma once

#include "common/rpc/server/server.h"
#include "iam-svc/sessions/sessions.h"
#include "iam-svc/store/store.h"

namespace tollbox::iam {

// Serves the calls that are one transaction and nothing else: those about sessions and snapshots,
// the operator's restrictions, and admin entries that wait for the ledger.
class StoreService {
 public:
  StoreService(Store& store, const sessions::Options& options) : store_(store), options_(options) {}

  void AddTo(rpc::Server& server);

 private:
  // A step may also take the options.
  template <typename Request, typename Response, typename... Options>
  using Step = absl::StatusOr<Response> (*)(postgres::Transaction&, const Request&, absl::Time,
                                            Options...);

  template <auto kStep, typename Request, typename Response>
  Task<absl::StatusOr<Response>> Transact(Request request);
  // The instance of Transact that fits kStep, which is passed again for its types to be deduced.
  template <auto kStep, typename Request, typename Response, typename... Options>
  static auto HandlerOf(Step<Request, Response, Options...>) {
    return &StoreService::Transact<kStep, Request, Response>;
  }
  template <auto... kSteps>
  void Serve(rpc::Server& server) {
    server.Handle(*this, HandlerOf<kSteps>(kSteps)...);
  }

  Store& store_;
  const sessions::Options options_;
};

}  // namespace tollbox::iam
