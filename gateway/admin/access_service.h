#pragma once

#include "common/rpc/server/server.h"
#include "gateway/admin/gate.h"
#include "gateway/sessions/session_client.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::gateway {

// Serves iam-svc's tollbox.iam.v1.AccessService to administrators.
class AccessService {
 public:
  AccessService(const AdminGate& gate, const SessionClient& sessions)
      : gate_(gate), sessions_(sessions), iam_(sessions.services().iam) {}
  void AddTo(rpc::Server& server);

 private:
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Read(Request request, rpc::Context& context);
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Change(Request request, rpc::Context& context);
  Task<absl::StatusOr<iam::v1::RevokeKeyResponse>> RevokeKey(iam::v1::RevokeKeyRequest request,
                                                             rpc::Context& context);

  const AdminGate& gate_;
  const SessionClient& sessions_;
  const Service& iam_;
};

}  // namespace tollbox::gateway
