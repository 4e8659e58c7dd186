#include "gateway/admin/history_service.h"

#include <absl/strings/strip.h>

#include "tollbox/history/v1/history.pb.h"

namespace tollbox::gateway {

template <typename Request, typename Response>
Task<absl::StatusOr<Response>> HistoryService::Read(Request request, rpc::Context& context) {
  const std::string_view action = absl::StripSuffix(Request::descriptor()->name(), "Request");
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead(action, context));
  co_return co_await Forward<Response>(ledger_, request);
}

void HistoryService::AddTo(rpc::Server& server) {
  namespace v1 = history::v1;
  server.Handle(*this, &HistoryService::Read<v1::SearchJobsRequest, v1::SearchJobsResponse>,
                &HistoryService::Read<v1::GetStoryRequest, v1::GetStoryResponse>,
                &HistoryService::Read<v1::GetRevenueRequest, v1::GetRevenueResponse>);
}

}  // namespace tollbox::gateway
