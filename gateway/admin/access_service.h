#pragma once

#include "common/rpc/server.h"
#include "gateway/admin/gate.h"

namespace tollbox::gateway {

// Serves iam-svc's tollbox.iam.v1.AccessService to administrators.
class AccessService {
 public:
  AccessService(const AdminGate& gate, const Service& iam) : gate_(gate), iam_(iam) {}
  void AddTo(rpc::Server& server);

 private:
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Read(Request request, rpc::Context& context);
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Change(Request request, rpc::Context& context);

  const AdminGate& gate_;
  const Service& iam_;
};

}  // namespace tollbox::gateway
