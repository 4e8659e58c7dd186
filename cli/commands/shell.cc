#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <utility>

#include "cli/commands/commands.h"
#include "cli/run/job.h"
#include "cli/session/attach.h"
#include "cli/session/session_command.h"
#include "cli/session/terminal.h"
#include "common/async/periodic.h"

namespace tollbox::cli {
namespace {

constexpr char kShellExamples[] = R"(  tollbox shell
  tollbox shell --name analysis --image data --size medium
  tollbox shell analysis
  tollbox shell analysis -- python3
  tollbox shell --rm)";

absl::Status ExtendAndSay(SessionClient& client) {
  ABSL_RETURN_IF_ERROR(client.Buy(client.Extension(kSessionTimeUnit)).status());
  client.console().Note(absl::StrCat("Added ", absl::FormatDuration(kSessionTimeUnit), " to ",
                                     client.session().name, "."));
  return absl::OkStatus();
}

// Buys time for a session that is about to run out while someone types in it, and otherwise warns.
// So a terminal that is forgotten about soon stops costing money.
class SessionTimeKeeper {
 public:
  SessionTimeKeeper(SessionClient& client, bool may_extend)
      : client_(client), may_extend_(may_extend) {}
  ~SessionTimeKeeper() { stopping_ = true; }

  void NoteTyping() {
    last_typed_ = absl::ToUnixSeconds(absl::Now());
    if (awaits_typing_.exchange(false)) thread_.Wake();
  }

 private:
  static constexpr absl::Duration kNotice = absl::Minutes(2);
  static constexpr absl::Duration kIdle = absl::Minutes(10);
  static constexpr absl::Duration kRecheck = absl::Seconds(10);

  absl::Duration Check() {
    Request request = client_.To("GET", "");
    request.cancelled = [this] { return stopping_.load(); };
    const absl::StatusOr<Reply> reply = client_.SendOnce(request);
    if (!reply.ok() || reply->json["state"].Text() != "active") return kRecheck;
    const json::Value& session = reply->json;
    const absl::Duration left = absl::Seconds(session["secondsLeft"].AsInteger().value_or(0));
    if (left > kNotice) {
      warned_ = false;
      // Not for long, since this clock stands still while the machine sleeps.
      return std::min(left - kNotice, absl::Minutes(1));
    }

    // Set first, so that no key falls between the two.
    awaits_typing_ = may_extend_;
    if (may_extend_ && absl::Now() - absl::FromUnixSeconds(last_typed_) < kIdle) {
      awaits_typing_ = false;
      const absl::Status extended = ExtendAndSay(client_);
      if (extended.ok()) return kRecheck;
      client_.console().Note(absl::StrCat("No time could be added: ", extended.message()));
      may_extend_ = warned_ = false;
    }
    if (!std::exchange(warned_, true)) Warn(session);
    return kRecheck;
  }

  void Warn(const json::Value& session) {
    const std::string& name = client_.session().name;
    const bool pauses = session["onExpiry"].Text() == "pause";
    client_.console().Note(absl::StrCat(
        "In ", TimeLeftOf(session), ", ", name,
        pauses ? " pauses. " : " ends and loses its files. ",
        may_extend_ ? "Typing" : "`tollbox session extend " + name + "`", " buys more time."));
  }

  SessionClient& client_;
  bool may_extend_;
  bool warned_ = false;
  std::atomic<int64_t> last_typed_ = 0;
  std::atomic<bool> awaits_typing_ = false;
  std::atomic<bool> stopping_ = false;
  Periodic thread_{[this] { return Check(); }};
};

class OpenShell final : public SessionCommand {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"SESSION", "", &name_, "A session's name or id [a new session]"},
        {"--rm", "", &remove_, "At the end, stop the session and delete its files"},
        {"--no-extend", "", &no_extend_, "Only warn when time is short, and buy no more"},
        {"--name", "NAME", &wanted_.name, "What to call the new session"}};
    wanted_.AddOptions(options);
    options = WithBuyerOptions(options, Buys::kSteps);
    return {.name = "shell",
            .summary = "Open a terminal in a new session, or in one of yours",
            .options = options,
            .examples = kShellExamples,
            .after_dashes = &words_};
  }

  absl::Status Run(Console& console) override {
    if (name_ && wanted_.IsDescribed()) {
      return absl::InvalidArgumentError(
          "--name, --image, --size, --ttl, --snapshot and --env describe a new session, so they do "
          "not go with SESSION");
    }
    if (isatty(STDIN_FILENO) == 0) {
      return absl::InvalidArgumentError(
          "standard input is not a terminal; in a script, use `tollbox session run -- COMMAND`");
    }
    ABSL_ASSIGN_OR_RETURN(KeptSession session, name_ ? ChooseSession(console) : StartNew(console));
    SessionClient client(buyer_, console, std::move(session));
    if (name_) ABSL_RETURN_IF_ERROR(ResumeIfPaused(client));
    absl::Status status = Converse(client);
    // A failure is told first, and not what followed from it.
    status.Update(Leave(client, status.ok()));
    return status;
  }

  int ExitCode(const absl::Status& outcome) const override {
    return outcome.ok() ? exit_code_ : kOurFailure;
  }

 private:
  absl::StatusOr<KeptSession> StartNew(Console& console) {
    if (remove_) wanted_.on_expiry = "stop";
    ABSL_ASSIGN_OR_RETURN(Started started, Start(wanted_, console, Buys::kSteps));
    console.Note(absl::StrCat("Started ", started.session.name, ". When you exit, it is ",
                              remove_ ? "deleted." : "paused."));
    pause_at_end_ = true;
    return started.session;
  }

  absl::Status ResumeIfPaused(SessionClient& client) {
    ABSL_ASSIGN_OR_RETURN(const json::Value session, client.Call(client.To("GET", "")));
    // The loss in a crash is the user's to accept, and the server resumes what it paused.
    const std::string_view by = session["pausedBy"].Text();
    if (session["state"].Text() != "paused" || by == "crash" || by == "server") {
      return absl::OkStatus();
    }
    client.console().Doing("Resuming " + client.session().name);
    ABSL_ASSIGN_OR_RETURN(Reply reply, client.Send(client.Saving("/resume")));
    if (reply.json["code"].Text() == "no_time_left" && !no_extend_) {
      ABSL_RETURN_IF_ERROR(ExtendAndSay(client));
      ABSL_ASSIGN_OR_RETURN(reply, client.Send(client.Saving("/resume")));
    }
    if (!reply.ok()) return client.Refusal(reply);
    client.console().Note(DescribeResumption(client.session().name, reply.json));
    pause_at_end_ = true;
    return absl::OkStatus();
  }

  absl::Status Converse(SessionClient& client) {
    Console& console = client.console();
    Job job = {.command = absl::StrCat("PS1='", client.session().name,
                                       R"sh(:\w\$ ' exec "${BASH:-/bin/sh}")sh")};
    if (!words_.empty()) job.SetCommand(words_);
    console.Doing("Opening a terminal");
    ABSL_ASSIGN_OR_RETURN(
        const json::Value started,
        client.Buy(client.To("POST", "/exec",
                             json::Object{{"command", job.command}, {"pty", TerminalSize()}})));

    command_id_ = started["commandId"].Text();
    console.Doing("");
    // A window that is closed may send it twice, and the session is still to be put away.
    static_cast<void>(std::signal(SIGHUP, SIG_IGN));
    SessionTimeKeeper keeper(client, !no_extend_);
    ABSL_ASSIGN_OR_RETURN(const json::Value end,
                          Attach(client, {.started = started,
                                          .input = Attachment::Input::kTerminal,
                                          .output = std::bind_front(&Console::Relay, &console),
                                          .on_input = [&] { keeper.NoteTyping(); }}));
    exit_code_ = static_cast<int>(end["exitCode"].AsInteger().value_or(kOurFailure));
    if (const std::string* limit = end["limitExceeded"].AsString()) {
      console.Note(absl::StrCat("The shell reached its limit on ", *limit, "."));
    }
    return absl::OkStatus();
  }

  // A session that was running before we came is left running.
  absl::Status Leave(SessionClient& client, bool has_result) {
    Console& console = client.console();
    const std::string& name = client.session().name;
    json::Value result =
        json::Object{{"sessionId", client.session().id}, {"name", name}, {"exitCode", exit_code_}};
    if (remove_) {
      ABSL_RETURN_IF_ERROR(Stop(client).status());
      console.Note("Stopped " + name + ".");
    } else if (pause_at_end_ && IsInOtherUse(client)) {
      console.Note(absl::StrCat(name, " goes on, since other commands are running in it."));
    } else if (pause_at_end_) {
      console.Doing("Saving " + name);
      ABSL_ASSIGN_OR_RETURN(const json::Value paused, client.Call(client.Saving("/pause")));
      console.Note(absl::StrCat("Paused with ", TimeLeftOf(paused), " left: `tollbox shell ", name,
                                "` goes back, and `tollbox session stop ", name, "` deletes it."));
    }
    if (has_result && console.json()) console.Result(result, "");
    return absl::OkStatus();
  }

  // As by a second terminal.
  bool IsInOtherUse(SessionClient& client) const {
    const json::Value listed = client.Call(client.To("GET", "/commands")).value_or(nullptr);
    const json::Array* commands = listed["commands"].AsArray();
    return commands != nullptr && std::ranges::any_of(*commands, [&](const json::Value& command) {
             return command["running"].AsBool() == true &&
                    command["commandId"].Text() != command_id_;
           });
  }

  NewSession wanted_;
  std::string command_id_;
  std::vector<std::string> words_;
  bool remove_ = false;
  bool no_extend_ = false;
  bool pause_at_end_ = false;
  int exit_code_ = 0;
};

}  // namespace

void AddShell(Commands& all) { AddCommands<OpenShell>(all); }

}  // namespace tollbox::cli
