#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "gateway/e2b/connect.h"
#include "gateway/e2b/exchange.h"
#include "gateway/e2b/refusals.h"
#include "gateway/e2b/routes.h"
#include "gateway/overload/reply_memory.h"
#include "libs/crypto/crypto.h"
#include "operations/sandbox/arguments.h"
#include "operations/sandbox/as_run.h"
#include "operations/sandbox/output.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::e2b {
namespace {

using json::Object;
using json::Value;
using sandbox::v1::CommandSummary;
using sandbox::v1::ReadCommandRequest;
using sandbox::v1::ReadCommandResponse;

constexpr size_t kInputPieceBytes = 512 << 10;
// How long input waits for a command that has not read what came before.
constexpr absl::Duration kInputPatience = absl::Seconds(50);
constexpr absl::Duration kInputPause = absl::Milliseconds(50);

constexpr std::string_view kProcessSchema = R"({
  "type": "object",
  "required": ["cmd"],
  "properties": {
    "cmd": {"type": "string"},
    "args": {"type": "array", "items": {"type": "string"}},
    "cwd": {"type": "string"}
  }
})";

// The SDKs name a command by a number. This one is above every real process id, so that a `kill` of
// it in the sandbox hits nothing else.
int64_t PidOf(std::string_view command_id) {
  int64_t pid = 1;
  for (const unsigned char byte : crypto::Sha256({command_id}).substr(0, 4)) pid = pid << 8 | byte;
  return pid >> 2;
}

Task<Answer<std::vector<CommandSummary>>> RunningCommands(Sandbox& sandbox) {
  auto listed =
      co_await sandbox.Ask<sandbox::v1::ListCommandsResponse>(sandbox::v1::ListCommandsRequest());
  CO_RETURN_IF_REFUSED(listed);
  std::vector<CommandSummary> running;
  for (const CommandSummary& command : listed->commands()) {
    if (!command.has_exit_code() && !command.is_interpreter()) running.push_back(command);
  }
  co_return running;
}

// The one that the message's `process` names.
Task<Answer<CommandSummary>> SelectCommand(Sandbox& sandbox, const Value& message) {
  auto running = co_await RunningCommands(sandbox);
  CO_RETURN_IF_REFUSED(running);
  for (const CommandSummary& command : *running) {
    if (message["process"]["pid"].AsInteger() == PidOf(command.command_id())) co_return command;
  }
  co_return Refuse(ProblemKind::kNotFound, "not_found", "No command with that pid is running.");
}

class OutputStream final : public LiveStream {
 public:
  OutputStream(const Origin& origin, std::string_view command_id, bool is_terminal,
               Sessions::Source<ReadCommandResponse> output)
      : LiveStream(origin, Event("start", {{"pid", PidOf(command_id)}}), Event("keepalive", {})),
        is_terminal_(is_terminal),
        output_(std::move(output)) {}

 private:
  static Value Event(const char* kind, Object members) {
    return Object{{"event", Object{{kind, std::move(members)}}}};
  }

  std::string Data(const char* stream, std::string_view bytes) const {
    if (bytes.empty()) return "";
    return EncodeMessage(
        Event("data", {{is_terminal_ ? "pty" : stream, absl::Base64Escape(bytes)}}));
  }

  Task<Answer<std::string>> NextMessages() override {
    Answer<ReadCommandResponse> read = co_await output_();
    CO_RETURN_IF_REFUSED(read);
    const job::v1::Outcome& outcome = read->outcome();
    if (outcome.sandbox_destroyed())
      co_return Refuse(ProblemKind::kGone, "session_stopped", "The sandbox has ended.");
    const bool has_gap = outcome.standard_output_truncated() || outcome.standard_error_truncated();
    std::string messages = absl::StrCat(
        Data("stderr", has_gap ? "tollbox: some output was not read in time, and is lost\n" : ""),
        Data("stdout", outcome.standard_output()), Data("stderr", outcome.standard_error()));
    if (!read->ended()) co_return messages;
    if (outcome.limit_exceeded() == job::v1::LIMIT_WALL_TIME) {
      End(Refuse(ProblemKind::kTooSlow, "timed_out", "The command was stopped at its timeout"));
      co_return messages;
    }
    std::string status = absl::StrCat("exit status ", outcome.exit_code());
    if (const Value limit = operations::LimitName(outcome.limit_exceeded()); !limit.IsNull())
      absl::StrAppend(&status, ", at the sandbox's limit on ", limit.Text());
    Object end = {{"exitCode", outcome.exit_code()}, {"exited", true}, {"status", status}};
    if (outcome.exit_code() != 0) end.emplace_back("error", status);
    End({});
    co_return messages + EncodeMessage(Event("end", std::move(end)));
  }

  const bool is_terminal_;
  const Sessions::Source<ReadCommandResponse> output_;
};

// From that offset of each stream.
Responding StreamOutput(const Sandbox& sandbox, std::string command_id, bool is_terminal,
                        int64_t offset) {
  ReadCommandRequest request;
  request.set_command_id(command_id);
  request.set_stdout_offset(offset);
  request.set_stderr_offset(offset);
  request.set_pace(true);
  auto output = co_await sandbox.sessions().FollowOutput(sandbox.access(), std::move(request));
  CO_RETURN_IF_REFUSED(output);
  co_return LiveStream::Respond(std::make_shared<OutputStream>(sandbox.origin(), command_id,
                                                               is_terminal, *std::move(output)));
}

// The SDKs wrap a command in `/bin/bash -l -c`. Rules on commands must see what is inside.
Object CommandOf(const Value& process) {
  const std::span<const Value> arguments = operations::Items(process["args"]);
  if (process["cmd"] == "/bin/bash" && arguments.size() == 3 && arguments[0] == "-l" &&
      arguments[1] == "-c") {
    return {{"command", arguments[2]}, {"login", true}};
  }
  json::Array words = {process["cmd"]};
  words.append_range(arguments);
  return {{"command", operations::ShellLine(words)}};
}

// Null if it has none.
Value TimeLimitOf(const Origin& origin) {
  int64_t milliseconds = 0;
  if (!absl::SimpleAtoi(FindHeader(origin.headers, "connect-timeout-ms"), &milliseconds) ||
      milliseconds <= 0) {
    return nullptr;
  }
  return std::clamp<int64_t>(milliseconds, 1000,
                             absl::ToInt64Milliseconds(operations::kLongestSession));
}

// Nothing tells a command that the client waits for from one in the background, so all are there.
Responding StartProcess(Sandbox sandbox, Value message) {
  static const Value& schema = *new Value(operations::Literal(kProcessSchema));
  const Value& process = message["process"];
  CO_RETURN_IF_REFUSED(CheckFields(schema, process));
  const Value& terminal = message["pty"]["size"];
  Object arguments = CommandOf(process);
  arguments.append_range(Object{{"cwd", AbsolutePath(process["cwd"].Text())},
                                {"env", process["envs"]},
                                {"background", true},
                                {"interactive", message["stdin"] != false},
                                {"pty", terminal},
                                {"timeout_ms", TimeLimitOf(sandbox.origin())}});
  Request job = sandbox.JobRequest(operations::SandboxExec(), std::move(arguments));
  job.is_followed = true;
  Answer<Reply> reply = co_await sandbox.Run(std::move(job));
  CO_RETURN_IF_REFUSED(reply);
  ReplyMemoryOf(sandbox.origin()).Release();
  co_return co_await StreamOutput(sandbox, reply->job_id, !terminal.IsNull(), 0);
}

Responding ConnectToProcess(Sandbox sandbox, Value message) {
  Answer<CommandSummary> command = co_await SelectCommand(sandbox, message);
  CO_RETURN_IF_REFUSED(command);
  co_return co_await StreamOutput(sandbox, command->command_id(), command->has_terminal(),
                                  INT64_MAX);
}

Replying ListProcesses(Sandbox sandbox, Value) {
  auto running = co_await RunningCommands(sandbox);
  CO_RETURN_IF_REFUSED(running);
  json::Array processes;
  for (const CommandSummary& command : *running) {
    const Object config = {{"cmd", "/bin/bash"},
                           {"args", json::Array{"-l", "-c", command.title()}},
                           {"cwd", command.working_directory()}};
    processes.emplace_back(Object{{"pid", PidOf(command.command_id())}, {"config", config}});
  }
  co_return Object{{"processes", std::move(processes)}};
}

Replying ControlProcess(Sandbox& sandbox, const Value& message, const Control& control,
                        Value arguments) {
  Answer<CommandSummary> command = co_await SelectCommand(sandbox, message);
  CO_RETURN_IF_REFUSED(command);
  CO_RETURN_IF_REFUSED(co_await sandbox.sessions().ControlCommand(
      sandbox.access(), command->command_id(), control, std::move(arguments)));
  co_return Object();
}

Replying CloseStdin(Sandbox sandbox, Value message) {
  co_return co_await ControlProcess(sandbox, message, InputControl(), Object{{"close", true}});
}

Replying ResizeTerminal(Sandbox sandbox, Value message) {
  co_return co_await ControlProcess(sandbox, message, ResizeControl(), message["pty"]["size"]);
}

Replying SendSignal(Sandbox sandbox, Value message) {
  Answer<CommandSummary> command = co_await SelectCommand(sandbox, message);
  CO_RETURN_IF_REFUSED(command);
  const std::string_view name = absl::StripPrefix(message["signal"].Text(), "SIGNAL_");
  Answer<Value> sent = co_await sandbox.sessions().ControlCommand(
      sandbox.access(), command->command_id(), SignalControl(), Object{{"signal", name}});
  if (name == "SIGKILL") {
    // This also ends what has left its group, and waits. It may have ended by itself just now.
    ReadCommandRequest kill;
    kill.set_command_id(command->command_id());
    kill.set_kill(true);
    sent = co_await sandbox.sessions().ReadCommand(sandbox.access(), std::move(kill));
  }
  co_return sent.transform([](const Value&) { return Value(Object()); });
}

Task<Answer<>> TypeInput(const Sandbox& sandbox, const CommandSummary& command,
                         const Value& input) {
  const absl::StatusOr<std::string> bytes =
      operations::DecodeBase64("input", input[input["pty"].IsNull() ? "stdin" : "pty"].Text());
  if (!bytes.ok()) co_return Invalid(bytes.status().message());
  const absl::Time give_up = absl::Now() + kInputPatience;
  for (std::string_view unsent = *bytes; !unsent.empty();) {
    const std::string_view piece = unsent.substr(0, kInputPieceBytes);
    Answer<Value> typed = co_await sandbox.sessions().ControlCommand(
        sandbox.access(), command.command_id(), InputControl(),
        Object{{"base64", absl::Base64Escape(piece)}});
    if (!typed && typed.error().code() == "session_busy" && absl::Now() < give_up) {
      co_await Sleep(kInputPause);
      continue;
    }
    CO_RETURN_IF_REFUSED(typed);
    unsent.remove_prefix(piece.size());
  }
  co_return {};
}

Replying SendInput(Sandbox sandbox, Value message) {
  Answer<CommandSummary> command = co_await SelectCommand(sandbox, message);
  CO_RETURN_IF_REFUSED(command);
  CO_RETURN_IF_REFUSED(co_await TypeInput(sandbox, *command, message["input"]));
  co_return Object();
}

// The first message names the command, and the rest bring input or keep the call alive.
Responding StreamInput(const Backend& backend, http::Request received) {
  Answer<Sandbox> sandbox = co_await Sandbox::Enter(backend, received.origin);
  CO_RETURN_IF_REFUSED(sandbox);
  MessageReader reader(received, kMaxRequestBytes);
  Answer<Value> message = co_await reader.Next();
  CO_RETURN_IF_REFUSED(message);
  Answer<CommandSummary> command = co_await SelectCommand(*sandbox, (*message)["start"]);
  CO_RETURN_IF_REFUSED(command);
  while (!message->IsNull()) {
    CO_RETURN_IF_REFUSED(co_await TypeInput(*sandbox, *command, (*message)["data"]["input"]));
    message = co_await reader.Next();
    CO_RETURN_IF_REFUSED(message);
  }
  co_return StreamResponse(EncodeMessage(Object()) + EncodeEnd({}));
}

}  // namespace

void AddProcessRoutes(http::Router& router, const Backend& backend) {
  router.Add(StreamRoute(backend, "/process.Process/Start", StartProcess));
  router.Add(StreamRoute(backend, "/process.Process/Connect", ConnectToProcess));
  router.Add(CallRoute(backend, "/process.Process/List", ListProcesses));
  router.Add(CallRoute(backend, "/process.Process/SendInput", SendInput));
  router.Add(CallRoute(backend, "/process.Process/CloseStdin", CloseStdin));
  router.Add(CallRoute(backend, "/process.Process/SendSignal", SendSignal));
  router.Add(CallRoute(backend, "/process.Process/Update", ResizeTerminal));
  router.Add({.method = "POST",
              .path = "/process.Process/StreamInput",
              .max_body_bytes = size_t{1} << 40,
              .handler = std::bind_front(StreamInput, std::cref(backend)),
              .streams_body = true,
              .body_is_live = true,
              .refusal = StreamRefusal});
}

}  // namespace tollbox::gateway::e2b
