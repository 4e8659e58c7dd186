#include "gateway/sessions/views.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include <map>

#include "common/rpc/time.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"
#include "operations/sandbox/output.h"

namespace tollbox::gateway {
namespace {

using json::Object;

std::string WordOf(std::string_view enumerator, std::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(enumerator, prefix));
}

std::string TypeOf(const sandbox::v1::Entry& entry) {
  if (entry.type() == sandbox::v1::ENTRY_TYPE_UNSPECIFIED) return "other";
  return WordOf(EntryType_Name(entry.type()), "ENTRY_TYPE_");
}

}  // namespace

json::Value ViewOf(const Session& session) {
  const session::v1::Terms& terms = session.terms();
  const std::map<std::string, std::string> metadata(terms.metadata().begin(),
                                                    terms.metadata().end());
  json::Value view = Object{{"sessionId", session.id()},
                            {"state", WordOf(State_Name(session.state()), "STATE_")},
                            {"image", session.image()},
                            {"size", terms.size()},
                            {"label", session.label()},
                            {"metadata", Object(metadata.begin(), metadata.end())},
                            {"onExpiry", terms.pause_on_expiry() ? "pause" : "stop"},
                            {"createdAt", TimeText(session.create_time())},
                            {"expiresAt", TimeText(session.expire_time())},
                            {"secondsLeft", IsOpen(session) ? session.time_left().seconds() : 0},
                            {"savedAt", SavedAt(session)}};
  if (session.state() != session::v1::STATE_PAUSED) return NoteResume(session, std::move(view));
  const bool crashed = !CauseOfRollback(session).IsNull();
  view.Set("pausedBy", crashed ? "crash" : WordOf(Pause_Name(session.pause()), "PAUSE_BY_"));
  return view;
}

json::Value ViewOf(const session::v1::Snapshot& snapshot) {
  json::Value view = Object{{"snapshotId", snapshot.id()},
                            {"sessionId", snapshot.session_id()},
                            {"image", snapshot.image()},
                            {"digest", snapshot.digest()},
                            {"bytes", snapshot.bytes()},
                            {"createdAt", TimeText(snapshot.create_time())},
                            {"expiresAt", TimeText(snapshot.expire_time())}};
  if (!snapshot.name().empty()) view.Set("name", snapshot.name());
  return view;
}

json::Value ViewOf(const sandbox::v1::ListCommandsResponse& listed) {
  json::Array commands;
  for (const sandbox::v1::CommandSummary& command : listed.commands()) {
    json::Value view = Object{{"commandId", command.command_id()},
                              {"command", command.title()},
                              {"running", !command.has_exit_code()},
                              {"interactive", command.interactive()}};
    if (command.has_exit_code()) view.Set("exitCode", command.exit_code());
    commands.push_back(std::move(view));
  }
  return Object{{"commands", std::move(commands)}};
}

json::Value ViewOf(std::string_view command_id, const sandbox::v1::ReadCommandResponse& command) {
  const job::v1::Outcome& outcome = command.outcome();
  json::Value view = Object{
      {"commandId", command_id},
      {"running", !command.ended()},
      {"stdout", text::ToValidUtf8(outcome.standard_output())},
      {"stderr", text::ToValidUtf8(outcome.standard_error())},
      {"truncated", outcome.standard_output_truncated() || outcome.standard_error_truncated()},
      {"stdoutOffset", command.stdout_offset()},
      {"stderrOffset", command.stderr_offset()}};
  if (!command.ended()) return view;
  view.Set("success", outcome.exit_code() == 0);
  view.Set("exitCode", outcome.exit_code());
  view.Set("limitExceeded", operations::LimitName(outcome.limit_exceeded()));
  view.Set("durationMs", absl::ToInt64Milliseconds(rpc::FromProto(outcome.wall_time())));
  if (!command.has_input()) return view;
  view.Set("inputSalt", crypto::ToHex(command.input().salt()));
  view.Set("inputDigest", crypto::ToHex(command.input().digest()));
  return view;
}

json::Value ViewOf(std::string_view path, const sandbox::v1::ReadFileResponse& folder) {
  json::Array entries;
  for (const sandbox::v1::Entry& entry : folder.children()) {
    entries.emplace_back(Object{{"name", entry.name()},
                                {"type", TypeOf(entry)},
                                {"bytes", entry.size()},
                                {"mode", absl::StrFormat("%03o", entry.mode())}});
  }
  return Object{{"path", path}, {"entries", std::move(entries)}, {"truncated", folder.truncated()}};
}

json::Value NoteResume(const Session& session, json::Value view) {
  if (json::Value resumed = FactsOf(session).resumed; !resumed.IsNull())
    view.Set("resumed", std::move(resumed));
  return view;
}

}  // namespace tollbox::gateway
