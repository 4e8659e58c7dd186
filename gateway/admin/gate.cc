#include "gateway/admin/gate.h"

#include "common/telemetry/log.h"
#include "gateway/grpc/door.h"
#include "libs/crypto/crypto.h"
#include "tollbox/outbox/v1/outbox.pb.h"

namespace tollbox::gateway {
namespace {

// An operator who stops something must not wait on a ledger that is frozen.
constexpr absl::Duration kOutboxTimeout = absl::Seconds(2);

template <typename Response>
Task<absl::Status> Tell(const rpc::Client& service, const google::protobuf::Message& request) {
  co_return (co_await service.Call<Response>(request, kOutboxTimeout)).status();
}

constexpr std::array<std::string_view, 4> kStops = {"BlockPayer", "KillSession", "Pause",
                                                    "RevokeKey"};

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

Task<Answer<job::v1::Caller>> AdminGate::Admit(std::string_view action,
                                               const Origin& origin) const {
  Answer<job::v1::Caller> caller = co_await pipeline_.Identify(origin);
  const std::string key_id = caller ? caller->key_id() : "";
  if (caller && key_id.empty()) {
    caller = Refuse(ProblemKind::kUnauthenticated, "api_key_required",
                    "Send an admin key as x-api-key.");
  } else if (caller && !caller->admin()) {
    caller = Refuse(ProblemKind::kDenied, "denied", "This is not an admin key. Send one that is.");
  }
  log::Info("admin call", {{"request_id", origin.request_id},
                           {"action", action},
                           {"key_id", key_id},
                           {"result", caller ? "admitted" : caller.error().code()}});
  co_return caller;
}

Task<absl::Status> AdminGate::AdmitRead(std::string_view action, rpc::Context& context) const {
  const Origin origin = OriginOf(context);
  const Answer<job::v1::Caller> caller = co_await Admit(action, origin);
  co_return caller ? absl::OkStatus() : ToStatus(caller.error(), context);
}

Task<absl::Status> AdminGate::AdmitChange(std::string_view action, std::string_view target,
                                          rpc::Context& context) const {
  const Origin origin = OriginOf(context);
  const Answer<job::v1::Caller> caller = co_await Admit(action, origin);
  if (!caller) co_return ToStatus(caller.error(), context);

  ledger::v1::AppendEventRequest event;
  event.set_event_id(crypto::RandomUuid());
  event.mutable_admin()->set_action(action);
  event.mutable_admin()->set_target(target);
  *event.mutable_caller() = *caller;
  event.set_request_id(origin.request_id);
  if (std::ranges::contains(kStops, action)) {
    if ((co_await outbox_.Add(event)).ok()) co_return absl::OkStatus();
  }
  // So that a resume does not stand in the log before its pause.
  (co_await outbox_.Flush()).IgnoreError();
  const auto appended = co_await services_.ledger.Ask<ledger::v1::AppendEventResponse>(event);
  co_return appended ? absl::OkStatus() : ToStatus(appended.error(), context);
}

}  // namespace tollbox::gateway
