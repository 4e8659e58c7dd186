#pragma once

#include "common/rpc/server/server.h"
#include "gateway/admin/gate.h"
#include "gateway/admin/history_service.h"
#include "gateway/admin/incident_service.h"
#include "tollbox/admin/v1/admin.pb.h"

namespace tollbox::gateway {

// tollbox.admin.v1.AdminService.
class AdminService {
 public:
  AdminService(const AdminGate& gate, const Services& services)
      : gate_(gate), services_(services) {}
  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<admin::v1::GetStatusResponse>> GetStatus(admin::v1::GetStatusRequest request,
                                                               rpc::Context& context);

  const AdminGate& gate_;
  const Services& services_;
  HistoryService history_{gate_, services_.ledger};
  IncidentService incidents_{gate_, services_};
};

}  // namespace tollbox::gateway
