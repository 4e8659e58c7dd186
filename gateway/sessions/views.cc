#include "gateway/sessions/views.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "common/rpc/time.h"
#include "libs/text/text.h"
#include "operations/sandbox/output.h"
#include "operations/sessions/sessions.h"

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
  const absl::Time created = absl::FromUnixSeconds(session.create_time().seconds());
  return Object{{"sessionId", session.id()},
                {"state", WordOf(State_Name(session.state()), "STATE_")},
                {"image", session.image()},
                {"label", session.label()},
                {"createdAt", operations::TimeText(created)},
                {"expiresAt", operations::TimeText(ExpiryOf(session))}};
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
  return view;
}

json::Value ViewOf(std::string_view path, const sandbox::v1::ReadFileResponse& folder) {
  json::Array entries;
  for (const sandbox::v1::Entry& entry : folder.children()) {
    entries.emplace_back(
        Object{{"name", entry.name()}, {"type", TypeOf(entry)}, {"bytes", entry.size()}});
  }
  return Object{{"path", path}, {"entries", std::move(entries)}, {"truncated", folder.truncated()}};
}

}  // namespace tollbox::gateway
