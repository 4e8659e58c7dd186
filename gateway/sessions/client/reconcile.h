#pragma once

#include <vector>

#include "gateway/services/services.h"
#include "gateway/sessions/client/session.h"

// iam-svc decides what becomes of each sandbox, and the executors call nobody. So the gateway
// carries the plan to the executor, and reports what it finds there.
namespace tollbox::gateway {

struct Finding {
  // As it is after the report.
  Session session;
  bool alive = false;
  // Set if a save is due: to the pause that it is for, which may be none.
  std::optional<session::v1::Pause> save;
};

// Gives one finding for each session, in their order. What fails is left to the patrol.
Task<std::vector<Finding>> Reconcile(const Services& services, std::vector<Session> sessions,
                                     absl::Duration patience = kCallTimeout);

// Says whether it is known to be gone.
Task<bool> CloseSandbox(const Services& services, const std::string& executor,
                        sandbox::v1::SandboxName sandbox, absl::Duration patience = kCallTimeout);

}  // namespace tollbox::gateway
