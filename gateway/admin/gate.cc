#include "gateway/admin/gate.h"

#include "common/telemetry/log.h"
#include "gateway/grpc/door.h"
#include "libs/crypto/crypto.h"

namespace tollbox::gateway {
namespace {

constexpr std::array<std::string_view, 4> kStops = {"BlockPayer", "KillSession", "Pause",
                                                    "RevokeKey"};

}  // namespace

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

void LogChange(std::string_view action, std::string_view target) {
  log::Info("admin change", {{"action", action}, {"target", target}});
}

}  // namespace tollbox::gateway
