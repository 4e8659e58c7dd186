#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/framework/format.h"
#include "tollbox/incident/v1/incident.pb.h"

namespace tollbox::cli {
namespace {

using session::v1::Session;

constexpr char kId[] = "0b9e4c1e-6f0a-4c58-9d0e-3f6a1b2c7d41";

json::Value DescribeSession(const Session& session) {
  return json::Object{{"sessionId", session.id()},
                      {"state", EnumWord(session::v1::State_Name(session.state()), "STATE_")},
                      {"payer", TextOrNull(session.owner().payer())},
                      {"keyId", TextOrNull(session.owner().key_id())},
                      {"grant", TextOrNull(session.owner().grant())},
                      {"label", session.label()},
                      {"image", session.image()},
                      {"executor", session.executor()},
                      {"createdAt", FormatTime(session.create_time())},
                      {"expiresAt", FormatTime(session.expire_time())}};
}

absl::StatusOr<std::vector<Session>> OpenSessions(AdminConnection& admin, std::string key_id) {
  std::vector<Session> sessions;
  incident::v1::ListOpenSessionsRequest request;
  request.set_key_id(std::move(key_id));
  do {
    ABSL_ASSIGN_OR_RETURN(const auto page,
                          admin.Call<incident::v1::ListOpenSessionsResponse>(request));
    sessions.append_range(page.sessions());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return sessions;
}

class ListSessions final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {{"--key", "ID", &key_id_, "Only those of this key"}};
    return {"session list", "For the operator: show everyone's open and paused sessions", options,
            "  tollbox session list\n  tollbox session list --key key_0123456789abcdef"};
  }

  absl::Status Run(Console& console) override {
    ABSL_RETURN_IF_ERROR(admin_.Connect()) << "`tollbox session status` shows your own sessions";
    ABSL_ASSIGN_OR_RETURN(const auto sessions, OpenSessions(admin_, key_id_.value_or("")));
    json::Array described;
    std::vector<std::vector<std::string>> rows = {
        {"ID", "OWNER", "IMAGE", "STARTED", "EXPIRES", "STATE"}};
    for (const Session& session : sessions) {
      described.push_back(DescribeSession(session));
      const job::v1::Caller& owner = session.owner();
      rows.push_back({session.id(),
                      owner.key_id().empty() ? owner.payer()
                                             : absl::StrCat(owner.key_id(), " ", owner.grant()),
                      session.image(), FormatTime(session.create_time()),
                      FormatTime(session.expire_time()),
                      std::string(described.back()["state"].Text())});
    }
    console.Result(json::Object{{"sessions", std::move(described)}},
                   sessions.empty() ? "No session is open." : FormatTable(rows));
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> key_id_;
};

class Kill final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {{"ID", "", &ids_, "The sessions' ids"},
                                   {"--all", "", &all_, "Every session that is open"}};
    return {"session kill", "For the operator: end anyone's sessions, with their files", options,
            absl::StrCat("  tollbox session kill ", kId, "\n  tollbox session kill --all")};
  }

  absl::Status Run(Console& console) override {
    if (all_ != ids_.empty()) {
      return absl::InvalidArgumentError("give either ids from `tollbox session list`, or --all");
    }
    ABSL_RETURN_IF_ERROR(admin_.Connect()) << "`tollbox session stop` ends a session of your own";
    if (all_) {
      ABSL_ASSIGN_OR_RETURN(const auto sessions, OpenSessions(admin_, ""));
      for (const Session& session : sessions) ids_.push_back(session.id());
    }
    // One that fails must not spare the rest.
    absl::Status first_failure;
    for (const std::string& id : ids_) {
      const absl::Status killed = KillOne(id);
      first_failure.Update({killed.code(), absl::StrCat(id, ": ", killed.message())});
    }
    console.Result(json::Object{{"sessions", std::move(described_)}},
                   text_.empty() ? "No session was killed." : text_);
    return first_failure;
  }

 private:
  absl::Status KillOne(const std::string& id) {
    incident::v1::KillSessionRequest request;
    request.set_session_id(id);
    ABSL_ASSIGN_OR_RETURN(const auto reply,
                          admin_.Call<incident::v1::KillSessionResponse>(request));
    json::Value& session = described_.emplace_back(DescribeSession(reply.session()));
    session.Set("sandboxDestroyed", reply.sandbox_destroyed());
    absl::StrAppend(&text_, id, "  ", session["state"].Text(), "\n");
    if (reply.sandbox_destroyed()) return absl::OkStatus();
    return absl::UnavailableError(
        absl::StrCat("no call can reach it now, but its executor ", reply.session().executor(),
                     " did not answer, so its processes may run on; the gateways keep trying"));
  }

  std::vector<std::string> ids_;
  bool all_ = false;
  json::Array described_;
  std::string text_;
};

}  // namespace

void AddSessions(Commands& all) { AddCommands<ListSessions, Kill>(all); }

}  // namespace tollbox::cli
