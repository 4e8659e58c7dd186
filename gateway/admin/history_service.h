#pragma once

#include "common/rpc/server/server.h"
#include "gateway/admin/gate.h"

namespace tollbox::gateway {

// Serves ledger-svc's tollbox.history.v1.HistoryService to administrators.
class HistoryService {
 public:
  HistoryService(const AdminGate& gate, const Service& ledger) : gate_(gate), ledger_(ledger) {}
  void AddTo(rpc::Server& server);

 private:
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Read(Request request, rpc::Context& context);

  const AdminGate& gate_;
  const Service& ledger_;
};

}  // namespace tollbox::gateway
