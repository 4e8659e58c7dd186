#include "gateway/sessions/client/session.h"

#include <absl/strings/str_cat.h>

#include "libs/json/json.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace session::v1;

std::unexpected<Problem> Gone(std::string_view code, std::string_view what) {
  return Refuse(ProblemKind::kGone, code,
                absl::StrCat("This session ", what, ", and its files are gone. Start a new one."));
}

std::unexpected<Problem> With(json::Object fields, std::unexpected<Problem> refusal) {
  refusal.error().set_fields_json(json::Write(std::move(fields)));
  return refusal;
}

std::unexpected<Problem> Paused(const Session& session) {
  const std::string resume =
      absl::StrCat("POST /sessions/", session.id(), "/resume or sandbox_resume");
  if (CauseOfRollback(session).IsNull()) {
    return Refuse(ProblemKind::kConflict, "session_paused",
                  absl::StrCat("This session is paused. Resume it with ", resume, "."));
  }
  const std::string detail =
      absl::StrCat(session.pause() == PAUSE_SANDBOX_DIED
                       ? "This session's sandbox died, as from a lack of memory."
                       : "This session's executor was lost.",
                   " Its processes are gone, and its files are as they were ",
                   session.has_save_time() ? "at " + TimeText(session.save_time()) : "at its start",
                   ". To go on from there, for free, use ", resume, ".");
  return With({{"savedAt", SavedAt(session)}, {"cause", CauseOfRollback(session)}},
              Refuse(ProblemKind::kConflict, "session_rolled_back", detail));
}

std::unexpected<Problem> Lost(const Session& session) {
  const bool was_stored = session.has_save_time() || session.pause() != PAUSE_UNSPECIFIED;
  const std::string_view why = was_stored
                                   ? "ended while we could not read its files from our store"
                                   : "was lost when its sandbox failed, before its first save";
  return With({{"refunded", true}},
              Refuse(ProblemKind::kGone, "session_lost",
                     absl::StrCat("This session ", why,
                                  ". That is our fault, so its unused time is refunded. ",
                                  "Its files are gone: start a new one.")));
}

}  // namespace

bool IsOpen(const Session& session) {
  return session.state() == STATE_ACTIVE || session.state() == STATE_PAUSED;
}

bool ResumesUnasked(const Session& session) {
  return session.state() == STATE_PAUSED && session.pause() == PAUSE_BY_SERVER;
}

bool HasSandbox(const Session& session) {
  return session.sandbox_plan() != SANDBOX_PLAN_UNSPECIFIED;
}

Answer<> CheckActive(const Session& session) {
  switch (session.state()) {
    case STATE_ACTIVE:
      return {};
    case STATE_STARTING:
      return Refuse(ProblemKind::kUnavailable, "in_progress",
                    "This session is still starting. Try again shortly.");
    case STATE_PAUSED:
      return Paused(session);
    case STATE_EXPIRED:
      return Gone("session_expired", "expired at " + TimeText(session.expire_time()));
    case STATE_STOPPED:
      return Gone("session_stopped", "was stopped");
    case STATE_KILLED:
      return Gone("session_killed", "was ended by the operator, or lost its key");
    default:
      return Lost(session);
  }
}

Answer<> CheckOpen(const Session& session) {
  return IsOpen(session) ? Answer<>() : CheckActive(session);
}

sandbox::v1::SandboxName NameOf(const Session& session) {
  sandbox::v1::SandboxName name;
  name.set_session_id(session.id());
  name.set_epoch(session.epoch());
  return name;
}

job::v1::Caller ActingCaller(const job::v1::Caller& caller, const Session& session) {
  if (!caller.key_id().empty()) return caller;
  job::v1::Caller acting = session.owner();
  if (!caller.payer().empty()) acting.set_payer(caller.payer());
  acting.set_agent_id(caller.agent_id());
  acting.set_address(caller.address());
  return acting;
}

operations::SessionFacts FactsOf(const Session& session) {
  operations::SessionFacts facts{.id = session.id(),
                                 .image = session.image(),
                                 .size = session.terms().size(),
                                 .expiry = absl::FromUnixSeconds(session.expire_time().seconds())};
  for (const auto& [name, value] : session.terms().environment())
    facts.environment.Set(name, value);
  if (session.state() == STATE_ACTIVE && session.resumed_unasked()) {
    facts.resumed =
        json::Object{{"savedAt", SavedAt(session)}, {"processesKept", session.processes_kept()}};
  }
  return facts;
}

json::Value SavedAt(const Session& session) {
  return session.has_save_time() ? json::Value(TimeText(session.save_time())) : nullptr;
}

json::Value CauseOfRollback(const Session& session) {
  if (session.state() != STATE_PAUSED) return nullptr;
  if (session.pause() == PAUSE_EXECUTOR_LOST) return "executor_lost";
  return session.pause() == PAUSE_SANDBOX_DIED ? json::Value("sandbox_died") : nullptr;
}

std::string TimeText(const google::protobuf::Timestamp& time) {
  return operations::TimeText(absl::FromUnixSeconds(time.seconds()));
}

}  // namespace tollbox::gateway
