#pragma once

#include "common/rpc/server/server.h"
#include "gateway/admin/gate.h"
#include "gateway/services/enforcer.h"
#include "gateway/sessions/session_client.h"
#include "tollbox/incident/v1/incident.pb.h"

namespace tollbox::gateway {

// Serves RestrictionService and SessionAdminService to administrators. This gateway acts on a
// change before it answers, and the others in their next round.
class IncidentService {
 public:
  IncidentService(const AdminGate& gate, const Services& services)
      : gate_(gate), sessions_(services), iam_(services.iam), enforcer_(*services.enforcer) {}
  void AddTo(rpc::Server& server);

 private:
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Change(Request request, rpc::Context& context);
  Task<absl::StatusOr<incident::v1::ListRestrictionsResponse>> ListRestrictions(
      incident::v1::ListRestrictionsRequest request, rpc::Context& context);
  Task<absl::StatusOr<incident::v1::ListOpenSessionsResponse>> ListOpenSessions(
      incident::v1::ListOpenSessionsRequest request, rpc::Context& context);
  Task<absl::StatusOr<incident::v1::KillSessionResponse>> KillSession(
      incident::v1::KillSessionRequest request, rpc::Context& context);

  const AdminGate& gate_;
  const SessionClient sessions_;
  const Service& iam_;
  Enforcer& enforcer_;
};

}  // namespace tollbox::gateway
