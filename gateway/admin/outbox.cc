#include "gateway/admin/outbox.h"

#include "common/telemetry/log.h"
#include "tollbox/outbox/v1/outbox.pb.h"

namespace tollbox::gateway {
namespace {

// An operator who stops something must not wait on a ledger that is frozen.
constexpr absl::Duration kOutboxTimeout = absl::Seconds(2);

template <typename Response>
Task<absl::Status> Tell(const rpc::Client& service, const google::protobuf::Message& request) {
  co_return (co_await service.Call<Response>(request, kOutboxTimeout)).status();
}

}  // namespace

Task<absl::Status> AdminOutbox::Add(const ledger::v1::AppendEventRequest& event) const {
  outbox::v1::SaveEventRequest request;
  request.set_event_id(event.event_id());
  request.set_event(event.SerializeAsString());
  CO_RETURN_IF_ERROR(co_await Tell<outbox::v1::SaveEventResponse>(iam_, request));
  if (!(co_await Flush()).ok()) {
    log::Warning("an admin entry waits for the ledger", {{"request_id", event.request_id()}});
  }
  co_return absl::OkStatus();
}

// Several may run at once, since the ledger writes a repeated event only once.
Task<absl::Status> AdminOutbox::Flush() const {
  using namespace outbox::v1;
  for (;;) {
    CO_ASSIGN_OR_RETURN(const ListEventsResponse waiting, co_await iam_.Call<ListEventsResponse>(
                                                              ListEventsRequest(), kOutboxTimeout));
    if (waiting.events().empty()) co_return absl::OkStatus();
    for (const std::string& bytes : waiting.events()) {
      ledger::v1::AppendEventRequest event;
      if (!event.ParseFromString(bytes)) co_return absl::DataLossError("an entry is malformed");
      CO_RETURN_IF_ERROR(co_await Tell<ledger::v1::AppendEventResponse>(ledger_, event));
      DeleteEventRequest appended;
      appended.set_event_id(event.event_id());
      CO_RETURN_IF_ERROR(co_await Tell<DeleteEventResponse>(iam_, appended));
    }
  }
}

}  // namespace tollbox::gateway
