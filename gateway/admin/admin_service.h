#pragma once

#include "common/rpc/server.h"
#include "gateway/pipeline/pipeline.h"
#include "tollbox/admin/v1/admin.pb.h"

namespace tollbox::gateway {

// tollbox.admin.v1.AdminService. It checks the admin key, logs the call, and forwards it.
class AdminService {
 public:
  AdminService(const Pipeline& pipeline, const Services& services)
      : pipeline_(pipeline), services_(services) {}
  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<admin::v1::GetStatusResponse>> GetStatus(admin::v1::GetStatusRequest request,
                                                               rpc::Context& context);

  Task<absl::Status> Admit(std::string_view action, rpc::Context& context) const;

  const Pipeline& pipeline_;
  const Services& services_;
};

}  // namespace tollbox::gateway
