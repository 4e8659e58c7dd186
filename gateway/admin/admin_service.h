#pragma once

#include "common/rpc/server/server.h"
#include "gateway/admin/gate.h"
#include "gateway/sessions/client/patrol.h"
#include "tollbox/admin/v1/admin.pb.h"
#include "tollbox/books/v1/books.pb.h"
#include "tollbox/incident/v1/incident.pb.h"

namespace tollbox::gateway {

// Everything on the admin port. Most calls only pass the gate, and go on to the service that has
// the answer.
class AdminService {
 public:
  AdminService(const AdminGate& gate, const SessionClient& sessions, Patrol& patrol)
      : gate_(gate), sessions_(sessions), patrol_(patrol), services_(sessions.services()) {}

  void AddTo(rpc::Server& server);

 private:
  // `kService` is a member of Services.
  template <auto kService, typename Request, typename Response>
  Task<absl::StatusOr<Response>> Read(Request request, rpc::Context& context);
  // A change in iam-svc.
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Change(Request request, rpc::Context& context);
  // One that may end jobs and sessions. This gateway acts on it before it answers, and the others
  // in their next round.
  template <typename Request, typename Response>
  Task<absl::StatusOr<Response>> Enforce(Request request, rpc::Context& context);

  Task<absl::StatusOr<admin::v1::GetStatusResponse>> GetStatus(admin::v1::GetStatusRequest request,
                                                               rpc::Context& context);
  Task<absl::StatusOr<books::v1::ReconcileResponse>> Reconcile(books::v1::ReconcileRequest request,
                                                               rpc::Context& context);
  Task<absl::StatusOr<books::v1::RefundJobResponse>> RefundJob(books::v1::RefundJobRequest request,
                                                               rpc::Context& context);
  Task<absl::StatusOr<books::v1::PruneResponse>> Prune(books::v1::PruneRequest request,
                                                       rpc::Context& context);
  Task<absl::StatusOr<incident::v1::ListOpenSessionsResponse>> ListOpenSessions(
      incident::v1::ListOpenSessionsRequest request, rpc::Context& context);
  Task<absl::StatusOr<incident::v1::KillSessionResponse>> KillSession(
      incident::v1::KillSessionRequest request, rpc::Context& context);

  const AdminGate& gate_;
  const SessionClient& sessions_;
  Patrol& patrol_;
  const Services& services_;
};

}  // namespace tollbox::gateway
