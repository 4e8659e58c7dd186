#include "executor-svc/runtimes/program.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <vector>

#include "executor-svc/runtimes/environment.h"
#include "executor-svc/runtimes/guest_scripts.h"
#include "executor-svc/stopwatch.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

using guest::Type;
using enum job::v1::Runtime;

constexpr absl::Duration kStartTimeout = absl::Seconds(30);
// Node makes these for itself, and aborts without a word if it cannot.
constexpr int kNodeThreads = 10;
constexpr std::string_view kReady = "ready\n";

absl::StatusOr<std::vector<std::string>> Interpret(std::vector<std::string> interpreter,
                                                   std::string_view script) {
  ABSL_ASSIGN_OR_RETURN(const std::string_view text, GuestScript(script));
  interpreter.emplace_back(text);
  return interpreter;
}

absl::StatusOr<std::vector<std::string>> ArgumentsFor(const job::v1::Command& command,
                                                      const Allowance& allowance) {
  switch (command.runtime()) {
    case RUNTIME_PYTHON:
      return Interpret({"/usr/bin/python3", "-c"}, "run_code.py");
    case RUNTIME_NODE: {
      // Node would size its heap by the host's memory, and collect garbage too late.
      std::vector<std::string> node = {
          "/usr/bin/node", absl::StrCat("--max-old-space-size=", allowance.memory_bytes >> 20)};
      if (allowance.snapshots) node.emplace_back("--snapshot-blob=/run/node.snapshot");
      node.emplace_back("-e");
      return Interpret(std::move(node), "run_code.js");
    }
    case RUNTIME_PYTHON_ROUTE:
      return Interpret({"/usr/bin/python3", "-I", "-c"}, "python_route.py");
    default:
      return std::vector<std::string>(command.argv().begin(), command.argv().end());
  }
}

absl::Status AwaitReady(Channel& init) {
  std::string output, errors;
  for (const Stopwatch waited; kReady.starts_with(output) && output != kReady;) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<guest::Frame> frame,
                          init.Receive(kStartTimeout - waited.Elapsed()));
    if (!frame || frame->type == Type::kExited || waited.Elapsed() > kStartTimeout) break;
    if (frame->type == Type::kStdout) output += frame->payload;
    if (frame->type == Type::kStderr && errors.empty()) errors = frame->payload;
  }
  if (output == kReady) return absl::OkStatus();
  return absl::UnavailableError("the runtime did not start, and said " + text::Quote(errors));
}

}  // namespace

Allowance Allowance::For(const job::v1::Job& job, bool network) {
  const int own_threads = job.command().runtime() == RUNTIME_NODE ? kNodeThreads : 0;
  return {.memory_bytes = job.limits().memory_bytes(),
          .tasks = job.limits().processes() + own_threads,
          .disk_bytes = job.limits().disk_bytes(),
          .network = network};
}

absl::StatusOr<guest::Start> StartFor(const job::v1::Command& command, const Allowance& allowance) {
  // One task is the init. The other lets the sandbox's meter see the limit passed.
  guest::Start start = {.environment = EnvironmentFor(command, allowance.network),
                        .folder = command.working_directory(),
                        .max_tasks = static_cast<uint32_t>(allowance.tasks + 2)};
  ABSL_ASSIGN_OR_RETURN(start.argv, ArgumentsFor(command, allowance));
  return start;
}

absl::StatusOr<uint32_t> StartProgram(Sandbox& sandbox, const job::v1::Command& command,
                                      const Allowance& allowance) {
  ABSL_ASSIGN_OR_RETURN(const guest::Start start, StartFor(command, allowance));
  ABSL_ASSIGN_OR_RETURN(const guest::Frame answer,
                        sandbox.init().Call(Type::kStart, start.Encode(), kStartTimeout));
  if (answer.type == Type::kStarted) return answer.id;
  return absl::UnavailableError(absl::StrCat("the sandbox could not start a process: errno ",
                                             guest::ParseNumber(answer.payload).value_or(0)));
}

absl::StatusOr<uint32_t> StartRuntime(Sandbox& sandbox, const job::v1::Command& command,
                                      const Allowance& allowance) {
  ABSL_ASSIGN_OR_RETURN(const uint32_t id, StartProgram(sandbox, command, allowance));
  ABSL_RETURN_IF_ERROR(AwaitReady(sandbox.init()));
  return id;
}

bool IsWaiting(Sandbox& sandbox) {
  const auto news = sandbox.init().Receive(absl::ZeroDuration());
  return news.ok() && !news->has_value();
}

std::string InputFor(const job::v1::Command& command) {
  if (command.runtime() != RUNTIME_PYTHON && command.runtime() != RUNTIME_NODE) {
    return command.standard_input();
  }
  // As run_code.py and run_code.js read it. No argument holds a NUL, and the code may.
  std::string header = absl::StrCat(command.argv_size());
  for (const std::string& argument : command.argv()) (header += '\0') += argument;
  (header += '\0') += command.code();
  return absl::StrFormat("%010d%s%s", header.size(), header, command.standard_input());
}

}  // namespace tollbox::executor
