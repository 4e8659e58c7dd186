#include "gateway/admin/admin_service.h"

namespace tollbox::gateway {

void AdminService::AddTo(rpc::Server& server) {
  server.Handle(*this, &AdminService::GetStatus);
  history_.AddTo(server);
  incidents_.AddTo(server);
}

Task<absl::StatusOr<admin::v1::GetStatusResponse>> AdminService::GetStatus(
    admin::v1::GetStatusRequest, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("GetStatus", context));
  admin::v1::GetStatusResponse response;
  for (const auto& [service, status] : co_await services_.CheckHealth()) {
    admin::v1::ServiceStatus& reported = *response.add_services();
    reported.set_name(service);
    reported.set_serving(status.ok());
    reported.set_detail(status.message());
  }
  co_return response;
}

}  // namespace tollbox::gateway
