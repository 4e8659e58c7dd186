#include "gateway/admin/admin_service.h"

#include "common/telemetry/log.h"
#include "gateway/grpc/door.h"

namespace tollbox::gateway {

void AdminService::AddTo(rpc::Server& server) { server.Handle(*this, &AdminService::GetStatus); }

Task<absl::Status> AdminService::Admit(std::string_view action, rpc::Context& context) const {
  const Origin origin = OriginOf(context);
  Answer<job::v1::Caller> caller = co_await pipeline_.Identify(origin);
  if (caller && caller->key_id().empty()) {
    caller = Refuse(401, "api_key_required", "Send an admin key as x-api-key.");
  } else if (caller && !caller->admin()) {
    caller = Refuse(403, "denied", "This is not an admin key. Send one that is.");
  }
  if (!caller) co_return ToStatus(caller.error(), context);
  log::Info("admin call",
            {{"request_id", origin.request_id}, {"action", action}, {"key_id", caller->key_id()}});
  co_return absl::OkStatus();
}

Task<absl::StatusOr<admin::v1::GetStatusResponse>> AdminService::GetStatus(
    admin::v1::GetStatusRequest, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await Admit("GetStatus", context));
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
