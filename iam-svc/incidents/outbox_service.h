#pragma once

#include "common/rpc/server.h"
#include "iam-svc/store.h"
#include "tollbox/outbox/v1/outbox.pb.h"

namespace tollbox::iam {

// Serves tollbox.outbox.v1.OutboxService, each call in one transaction.
class OutboxService {
 public:
  explicit OutboxService(Store& store) : store_(store) {}
  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<outbox::v1::SaveEventResponse>> Save(outbox::v1::SaveEventRequest request);
  Task<absl::StatusOr<outbox::v1::ListEventsResponse>> List(outbox::v1::ListEventsRequest request);
  Task<absl::StatusOr<outbox::v1::DeleteEventResponse>> Delete(
      outbox::v1::DeleteEventRequest request);

  Store& store_;
};

}  // namespace tollbox::iam
