#pragma once

#include "common/rpc/server.h"
#include "gateway/sessions/sessions.h"
#include "tollbox/gateway/v1/gateway.pb.h"

namespace tollbox::gateway {

// tollbox.gateway.v1.SessionService.
class SessionService {
 public:
  SessionService(const Pipeline& pipeline, Sessions& sessions)
      : pipeline_(pipeline), sessions_(sessions) {}
  void AddTo(rpc::Server& server);

 private:
  // Identifies the caller, and turns a refusal into a status.
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Handle(Request request, rpc::Context& context);

  const Pipeline& pipeline_;
  Sessions& sessions_;
};

}  // namespace tollbox::gateway
