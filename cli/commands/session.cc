// A user's own sessions. The operator's commands of the same group are in sessions.cc.

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <csignal>

#include "cli/commands/commands.h"
#include "cli/framework/format.h"
#include "cli/run/job.h"
#include "cli/session/attach.h"
#include "cli/session/copy.h"
#include "cli/session/session_command.h"

namespace tollbox::cli {
namespace {

json::Value WithSessionName(json::Value reply, const KeptSession& session) {
  reply.Set("name", session.name);
  return reply;
}

class SessionStart final : public SessionCommand {
 public:
  Usage Describe() override {
    std::vector<Option> options = {{"NAME", "", &wanted_.name, "What to call it on this machine"}};
    wanted_.AddOptions(options);
    options.push_back({"--on-expiry", "WHAT", &wanted_.on_expiry,
                       "When its time runs out: pause, or stop and delete its files"});
    return {"session start", "Start a session, which becomes the default one",
            WithBuyerOptions(options, Buys::kOneJob),
            "  tollbox session start\n"
            "  tollbox session start analysis --image data --size medium --ttl 1h --max 0.80\n"
            "  tollbox session start fork --snapshot \"$SNAPSHOT_ID\" --save fork.json",
            "Work in sandboxes that last. `sessions` means the same."};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const Started started, Start(wanted_, console, Buys::kOneJob));
    const json::Value& reply = started.reply;
    console.Result(reply, absl::StrCat("Started ", started.session.name, " (", reply["size"].Text(),
                                       ", image ", reply["image"].Text(), "), until ",
                                       reply["expiresAt"].Text(), "."));
    return absl::OkStatus();
  }

 private:
  NewSession wanted_;
};

class SessionStatus final : public SessionCommand {
 public:
  Usage Describe() override {
    return {"session status", "Show your own sessions, and their time left",
            WithBuyerOptions({}, Buys::kNothing), "  tollbox session status"};
  }

  absl::Status Run(Console& console) override {
    ABSL_RETURN_IF_ERROR(Connect(console));
    ABSL_ASSIGN_OR_RETURN(const Tokens tokens, token_file_->Read());
    // One that fails must not hide the rest.
    absl::Status status;
    for (const KeptSession& session : tokens.sessions) {
      SessionClient client(buyer_, console, session);
      ABSL_ASSIGN_OR_RETURN(const Reply reply, client.Send(client.To("GET", "")));
      status.Update(AddKept(client, reply));
    }
    const std::string chosen = Variable("TOLLBOX_SESSION").value_or(newest_);
    if (!buyer_.gateway().api_key.empty()) status.Update(AddThoseOfKey(tokens, console));

    std::vector<std::vector<std::string>> rows = {{"NAME", "STATE", "LEFT", "SIZE", "IMAGE", "ID"}};
    for (json::Value& session : sessions_) {
      const auto cell = [&](std::string_view key) { return std::string(session[key].Text()); };
      const bool is_default =
          cell("sessionId") == chosen || (!chosen.empty() && cell("name") == chosen);
      session.Set("default", is_default);
      std::string name = session["name"].IsNull() ? "-" : cell("name");
      if (is_default) name += " *";
      std::string state = cell("state");
      if (const std::string by = cell("pausedBy"); by == "server" || by == "crash") {
        absl::StrAppend(&state, " (", by, ")");
      }
      rows.push_back(
          {name, state, TimeLeftOf(session), cell("size"), cell("image"), cell("sessionId")});
    }
    if (sessions_.empty() && !status.ok()) return status;
    console.Result(json::Object{{"sessions", sessions_}},
                   sessions_.empty() ? "You have no session. `tollbox session start` starts one."
                                     : FormatTable(rows));
    return status;
  }

 private:
  absl::Status AddKept(const SessionClient& client, const Reply& reply) {
    const KeptSession& session = client.session();
    if (HasEnded(reply)) {
      client.console().Note(session.name + " has ended, and is now forgotten.");
      return token_file_->Update([&](Tokens& tokens) { tokens.ForgetSession(session.id); });
    }
    newest_ = session.id;
    if (!reply.ok() || reply.json.AsObject() == nullptr) {
      return absl::AbortedError(absl::StrCat(session.name, ": ", reply.Problem()));
    }
    sessions_.push_back(WithSessionName(reply.json, session));
    return absl::OkStatus();
  }

  // Those that the key started elsewhere.
  absl::Status AddThoseOfKey(const Tokens& tokens, Console& console) {
    SessionClient client(buyer_, console, {}, "/sessions");
    ABSL_ASSIGN_OR_RETURN(const json::Value listed, client.Call(client.To("GET", "")));
    if (listed["sessions"].AsArray() == nullptr) return absl::OkStatus();
    for (const json::Value& session : *listed["sessions"].AsArray()) {
      const std::string* id = session["sessionId"].AsString();
      if (id != nullptr && tokens.FindSession(*id) == nullptr) sessions_.push_back(session);
    }
    return absl::OkStatus();
  }

  json::Array sessions_;
  std::string newest_;
};

class SessionRun final : public SessionCommand {
 public:
  Usage Describe() override {
    const std::vector<Option> options = {
        SessionArgument(),
        {"--cwd", "DIR", &folder_, "The folder to run in [/workspace]"},
        {"-e,--env", "NAME[=VALUE]", &variables_, "Set a variable, or pass on one of yours"},
        {"-n,--no-stdin", "", &no_stdin_, "Do not send what is piped in"},
        {"--timeout", "TIME", &timeout_, "Stop the command after this long [none]"}};
    return {.name = "session run",
            .summary = "Run a command in a session, and show its output as it comes",
            .options = WithBuyerOptions(options, Buys::kOneJob),
            .examples =
                "  tollbox session run -- ls -l\n"
                "  tollbox session run analysis --cwd project -- 'make && make test'\n"
                "  cat sales.csv | tollbox session run -- 'sort > sorted.csv'",
            .after_dashes = &words_};
  }

  absl::Status Run(Console& console) override {
    if (words_.empty()) {
      return absl::InvalidArgumentError(
          "say what to run after `--`, as in `tollbox session run -- ls -l`");
    }
    // The receipt of a command in the background covers only its start.
    const bool foreground = buyer_.saves();
    const bool has_input = !no_stdin_ && IsRedirected(STDIN_FILENO);
    ABSL_ASSIGN_OR_RETURN(json::Value body, MakeBody(foreground && has_input, console));
    if (!foreground) body.Set(has_input ? "interactive" : "background", true);
    ABSL_ASSIGN_OR_RETURN(KeptSession session, ChooseSession(console));
    SessionClient client(buyer_, console, std::move(session));
    Request request = client.To("POST", "/exec", body);
    request.run_time = foreground ? absl::Milliseconds(body["timeout_ms"].AsInteger().value_or(0))
                                  : absl::ZeroDuration();
    ABSL_ASSIGN_OR_RETURN(const Reply reply, client.Order(request));

    absl::StatusOr<json::Value> result = reply.json;
    if (!foreground) result = Relay(client, reply.json, has_input);
    absl::Status status = result.ok() ? Report(*result, console) : result.status();
    status.Update(client.Conclude(reply));
    return status;
  }

  int ExitCode(const absl::Status& outcome) const override {
    return outcome.ok() ? exit_code_ : kOurFailure;
  }

 private:
  absl::StatusOr<json::Value> MakeBody(bool with_input, Console& console) const {
    Job job;
    job.SetCommand(words_);
    ABSL_ASSIGN_OR_RETURN(job.environment, ReadEnvironment(variables_));
    ABSL_ASSIGN_OR_RETURN(job.timeout, ReadDuration("--timeout", timeout_));
    if (with_input) {
      console.Doing("Reading standard input (--no-stdin skips it)");
      ABSL_RETURN_IF_ERROR(job.inputs.AddStandardInput(STDIN_FILENO));
    }
    ABSL_ASSIGN_OR_RETURN(const Request request, job.ToRequest());
    ABSL_ASSIGN_OR_RETURN(json::Value body, json::Parse(request.body));
    if (folder_) body.Set("cwd", *folder_);
    return body;
  }

  // Gives the start's reply, with the command's outcome and any output that has not been shown.
  static absl::StatusOr<json::Value> Relay(SessionClient& client, json::Value reply,
                                           bool has_input) {
    Console& console = client.console();
    std::string kept_output, kept_errors;
    const auto show = [&](std::string_view output, std::string_view errors) {
      if (console.json()) {
        kept_output += output;
        kept_errors += errors;
        return;
      }
      // Wiping the status line would take an unfinished line with it.
      console.Doing(output.ends_with('\n') || errors.ends_with('\n') ? "Running" : "");
      console.Relay(output, errors);
    };
    console.Doing("Running");
    ABSL_ASSIGN_OR_RETURN(
        const json::Value end,
        Attach(client, {.started = reply,
                        .input = has_input ? Attachment::Input::kStream : Attachment::Input::kNone,
                        .output = show}));
    reply.Set("running", false);
    for (const char* name :
         {"success", "exitCode", "limitExceeded", "durationMs", "outputMissing"}) {
      reply.Set(name, end[name]);
    }
    reply.Set("stdout", kept_output);
    reply.Set("stderr", kept_errors);
    return reply;
  }

  absl::Status Report(const json::Value& result, Console& console) {
    ABSL_ASSIGN_OR_RETURN(const Outcome outcome, Outcome::Read(result));
    exit_code_ = outcome.exit_code;
    // A reader that goes away, such as `head`, must not cost what has been paid for.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    if (console.json()) {
      console.Result(result, "");
    } else {
      console.Relay(outcome.output, outcome.errors);
    }
    for (const std::string& remark : outcome.remarks) console.Note(remark);
    // A person has seen the remark, but a pipeline would go on with a wrong result.
    if (result["outputMissing"].AsBool() == true && isatty(STDOUT_FILENO) == 0) {
      return absl::DataLossError(absl::StrCat(
          "the output is not whole; the command itself ended with exit code ", exit_code_));
    }
    return absl::OkStatus();
  }

  std::vector<std::string> words_, variables_;
  std::optional<std::string> folder_, timeout_;
  bool no_stdin_ = false;
  int exit_code_ = 0;
};

class SessionCopy final : public SessionCommand {
 public:
  Usage Describe() override {
    const std::vector<Option> options = {
        {"FROM", "", &from_, "A file or a folder: PATH here, or SESSION:PATH"},
        {"TO", "", &to_, "On the other side. With nothing before the colon, the default session."}};
    return {"session cp", "Copy a file or a folder to a session, or from one",
            WithBuyerOptions(options, Buys::kSteps),
            "  tollbox session cp sales.csv :\n"
            "  tollbox session cp ./project analysis:\n"
            "  tollbox session cp analysis:project/out ./results"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const auto remote_from, RemotePath::Parse(from_));
    ABSL_ASSIGN_OR_RETURN(const auto remote_to, RemotePath::Parse(to_));
    if (from_.empty() || to_.empty() || remote_from.has_value() == remote_to.has_value()) {
      return absl::InvalidArgumentError(
          "give two paths, just one of them as SESSION:PATH, as in `tollbox session cp sales.csv "
          "analysis:`; put ./ before a local path that has a colon");
    }
    const RemotePath& remote = remote_from ? *remote_from : *remote_to;
    if (!remote.session.empty()) name_ = remote.session;
    ABSL_ASSIGN_OR_RETURN(const KeptSession session, ChooseSession(console));
    SessionClient client(buyer_, console, session);
    ABSL_ASSIGN_OR_RETURN(const Copied copied, remote_from ? CopyFromSession(client, remote, to_)
                                                           : CopyToSession(client, from_, remote));
    console.Result(
        json::Object{
            {"sessionId", session.id}, {"path", copied.destination}, {"bytes", copied.bytes}},
        absl::StrCat("Copied ", FormatSize(copied.bytes), " to ",
                     remote_to ? session.name + ":" : "", copied.destination));
    return absl::OkStatus();
  }

 private:
  std::string from_, to_;
};

class SessionPause final : public SessionCommand {
 public:
  Usage Describe() override {
    return {"session pause", "Save a session's files, and stop its clock",
            WithBuyerOptions({SessionArgument()}, Buys::kNothing),
            "  tollbox session pause\n  tollbox session pause analysis"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const KeptSession session, ChooseSession(console));
    SessionClient client(buyer_, console, session);
    console.Doing("Saving " + session.name);
    ABSL_ASSIGN_OR_RETURN(const json::Value reply, client.Call(client.Saving("/pause")));
    console.Result(WithSessionName(reply, session),
                   absl::StrCat("Paused ", session.name, " with ", TimeLeftOf(reply),
                                " left. It is kept until ", reply["expiresAt"].Text(), "."));
    return absl::OkStatus();
  }
};

class SessionResume final : public SessionCommand {
 public:
  Usage Describe() override {
    return {"session resume", "Go on with a session that is paused, or that crashed",
            WithBuyerOptions({SessionArgument()}, Buys::kNothing),
            "  tollbox session resume\n  tollbox session resume analysis"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const KeptSession session, ChooseSession(console));
    SessionClient client(buyer_, console, session);
    console.Doing("Resuming " + session.name);
    ABSL_ASSIGN_OR_RETURN(const json::Value reply, client.Call(client.Saving("/resume")));
    console.Result(WithSessionName(reply, session), DescribeResumption(session.name, reply));
    return absl::OkStatus();
  }
};

class SessionExtend final : public SessionCommand {
 public:
  Usage Describe() override {
    return {"session extend", "Buy a session more time",
            WithBuyerOptions({SessionArgument(), {"--ttl", "TIME", &ttl_, "The time to add [15m]"}},
                             Buys::kOneJob),
            "  tollbox session extend\n  tollbox session extend analysis --ttl 1h --max 0.80"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const std::optional<absl::Duration> given, ReadDuration("--ttl", ttl_));
    const absl::Duration time = given.value_or(kSessionTimeUnit);
    ABSL_ASSIGN_OR_RETURN(const KeptSession session, ChooseSession(console));
    SessionClient client(buyer_, console, session);
    ABSL_ASSIGN_OR_RETURN(const Reply reply, client.Order(client.Extension(time)));
    console.Result(WithSessionName(reply.json, session),
                   absl::StrCat("Added ", absl::FormatDuration(time), " to ", session.name,
                                ", which lasts until ", reply.json["expiresAt"].Text(), "."));
    return client.Conclude(reply);
  }

 private:
  std::optional<std::string> ttl_;
};

class SessionSnapshot final : public SessionCommand {
 public:
  Usage Describe() override {
    const std::vector<Option> options = {
        SessionArgument(), {"--archive", "FILE", &archive_, "Also download its tar to this file"}};
    return {"session snapshot", "Keep a copy of a session's files, from which others can start",
            WithBuyerOptions(options, Buys::kOneJob),
            "  tollbox session snapshot\n"
            "  tollbox session snapshot analysis --save snapshot.json --archive snapshot.tar"};
  }

  absl::Status Run(Console& console) override {
    if (archive_) ABSL_RETURN_IF_ERROR(CheckDownloadPlace(*archive_));
    ABSL_ASSIGN_OR_RETURN(const KeptSession session, ChooseSession(console));
    SessionClient client(buyer_, console, session);
    ABSL_ASSIGN_OR_RETURN(const Reply reply,
                          client.Order(client.Saving("/snapshots", json::Object{})));

    const std::string id(reply.json["snapshotId"].Text());
    const std::string_view digest = reply.json["digest"].Text();
    console.Result(reply.json, id);
    console.Note(absl::StrCat("The snapshot of ", session.name, " has ",
                              FormatSize(reply.json["bytes"].AsInteger().value_or(0)),
                              ", and is kept until ", reply.json["expiresAt"].Text(), "."));
    absl::Status status = KeepToken(id, session.token, reply.json["expiresAt"].Text());
    status.Update(client.Conclude(reply));
    if (!status.ok() || !archive_) return status;
    ABSL_ASSIGN_OR_RETURN(KeptSession kept, ChooseSnapshot(id, console));
    SessionClient snapshot(buyer_, console, std::move(kept), "/snapshots/");
    ABSL_RETURN_IF_ERROR(DownloadSnapshot(snapshot, digest, *archive_).status());
    console.Note("Saved " + *archive_);
    return absl::OkStatus();
  }

 private:
  absl::Status KeepToken(const std::string& id, const std::string& token, std::string_view until) {
    if (token.empty()) return absl::OkStatus();
    absl::Time expiry = absl::InfiniteFuture();
    absl::ParseTime(absl::RFC3339_full, until, &expiry, nullptr);
    return token_file_->Update([&](Tokens& tokens) {
      if (tokens.TokenOfSnapshot(id).empty()) tokens.snapshots.push_back({id, token, expiry});
    });
  }

  std::optional<std::string> archive_;
};

class SessionStop final : public SessionCommand {
 public:
  Usage Describe() override {
    return {"session stop", "End a session of yours, and delete its files",
            WithBuyerOptions({SessionArgument()}, Buys::kNothing),
            "  tollbox session stop\n  tollbox session stop analysis"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const KeptSession session, ChooseSession(console));
    SessionClient client(buyer_, console, session);
    ABSL_ASSIGN_OR_RETURN(const json::Value reply, Stop(client));
    console.Result(WithSessionName(reply, session), reply["state"].Text() == "stopped"
                                                        ? "Stopped " + session.name + "."
                                                        : session.name + " had already ended.");
    return absl::OkStatus();
  }
};

}  // namespace

void AddSession(Commands& all) {
  AddCommands<SessionStart, SessionStatus, SessionRun, SessionCopy, SessionPause, SessionResume,
              SessionExtend, SessionSnapshot, SessionStop>(all);
}

}  // namespace tollbox::cli
