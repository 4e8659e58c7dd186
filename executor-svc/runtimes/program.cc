#include "executor-svc/runtimes/program.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <vector>

#include "common/rpc/time.h"
#include "executor-svc/runtimes/environment.h"
#include "libs/json/json.h"

namespace tollbox::executor {
namespace {

using enum job::v1::Runtime;

// Node makes these for itself, and aborts without a word if it cannot.
constexpr int kNodeThreads = 10;

// For a cell's error, and the JSON around its results.
constexpr int64_t kCellReportBytes = 512 << 10;

// `script` is a .py or .js file in this folder, which the build embeds.
absl::StatusOr<std::vector<std::string>> Interpret(std::vector<std::string> interpreter,
                                                   std::string_view script) {
  static constexpr std::pair<std::string_view, std::string_view> kScripts[] = {
#include "executor-svc/runtimes/guest_scripts.inc"
  };
  for (const auto& [name, text] : kScripts) {
    if (name != script) continue;
    interpreter.emplace_back(text);
    return interpreter;
  }
  return absl::InternalError(absl::StrCat("the build has no guest script ", script));
}

// Node would size its heap by the host's memory, and collect garbage too late.
std::vector<std::string> Node(const SandboxOptions& options) {
  return {"/usr/bin/node", absl::StrCat("--max-old-space-size=", options.memory_bytes >> 20)};
}

absl::StatusOr<std::vector<std::string>> ArgumentsFor(const job::v1::Command& command,
                                                      const SandboxOptions& options) {
  switch (command.runtime()) {
    case RUNTIME_PYTHON:
      return Interpret({"/usr/bin/python3", "-c"}, "run_code.py");
    case RUNTIME_NODE: {
      std::vector<std::string> node = Node(options);
      if (options.snapshots) node.emplace_back("--snapshot-blob=/run/node.snapshot");
      node.emplace_back("-e");
      return Interpret(std::move(node), "run_code.js");
    }
    case RUNTIME_BROWSER: {
      std::vector<std::string> node = Node(options);
      node.emplace_back("-e");
      return Interpret(std::move(node), "browser.js");
    }
    case RUNTIME_PYTHON_ROUTE:
      return Interpret({"/usr/bin/python3", "-I", "-c"}, "python_route.py");
    default:
      return std::vector<std::string>(command.argv().begin(), command.argv().end());
  }
}

std::string_view LanguageOf(const job::v1::Cell& cell) {
  // clang-format off
  switch (cell.language()) {
    case RUNTIME_NODE: return "javascript";
    case RUNTIME_TYPESCRIPT: return "typescript";
    case RUNTIME_BASH: return "bash";
    default: return "python";
  }
  // clang-format on
}

}  // namespace

SandboxOptions SandboxOptions::For(const job::v1::Job& job, bool network) {
  const int own_threads = job.command().runtime() == RUNTIME_NODE ? kNodeThreads : 0;
  return {.memory_bytes = job.limits().memory_bytes(),
          .tasks = job.limits().processes() + own_threads,
          .disk_bytes = job.limits().disk_bytes(),
          .network = network};
}

absl::StatusOr<guest::Start> StartFor(const job::v1::Command& command,
                                      const SandboxOptions& options) {
  const Image& image = *options.image;
  const std::string& folder = command.working_directory();
  // One task is the init. The other lets the sandbox's meter see the limit passed.
  guest::Start start = {.environment = EnvironmentFor(command, image, options.network),
                        .folder = folder.empty() ? image.workdir : folder,
                        .max_tasks = static_cast<uint32_t>(options.tasks + 2)};
  if (command.has_terminal()) start.terminal = SizeOf(command.terminal());
  ABSL_ASSIGN_OR_RETURN(start.argv, ArgumentsFor(command, options));
  // The words of a sandbox.run command are the caller's own.
  const bool verbatim = command.require_gvisor() && command.runtime() == RUNTIME_UNSPECIFIED;
  if (!verbatim && !start.argv.empty()) start.argv[0] = LocateProgram(image, start.argv[0]);
  return start;
}

guest::TerminalSize SizeOf(const job::v1::TerminalSize& size) {
  return {static_cast<uint16_t>(size.columns()), static_cast<uint16_t>(size.rows())};
}

std::string InterpreterOf(const job::v1::Command& command) {
  if (!command.has_cell()) return "";
  return absl::StrCat(LanguageOf(command.cell()), "-", command.cell().context());
}

absl::StatusOr<guest::Start> StartInterpreterFor(const job::v1::Job& cell,
                                                 const std::string& socket,
                                                 const SandboxOptions& options) {
  ABSL_ASSIGN_OR_RETURN(guest::Start start, StartFor(cell.command(), options));
  const std::string language(LanguageOf(cell.command().cell()));
  const bool in_node = language == "javascript" || language == "typescript";
  std::vector<std::string> program = {"/usr/bin/python3", "-P"};
  if (in_node) program = Node(options);
  program.emplace_back(in_node ? "-e" : "-c");
  const char* const script = in_node              ? "interpreter.js"
                             : language == "bash" ? "interpreter_bash.py"
                                                  : "interpreter.py";
  ABSL_ASSIGN_OR_RETURN(start.argv, Interpret(std::move(program), script));
  start.argv[0] = LocateProgram(*options.image, start.argv[0]);
  start.argv.push_back(socket);
  start.argv.push_back(absl::StrCat(cell.limits().artifact_bytes() - kCellReportBytes));
  if (in_node) start.argv.push_back(language);
  if (language == "python") {
    ABSL_ASSIGN_OR_RETURN(start.argv, Interpret(std::move(start.argv), "interpreter_charts.py"));
  }
  return start;
}

absl::StatusOr<guest::Start> StartCellFor(const job::v1::Command& cell, const std::string& socket,
                                          const SandboxOptions& options) {
  ABSL_ASSIGN_OR_RETURN(guest::Start start, StartFor(cell, options));
  start.argv = {guest::kInitProgram, std::string(guest::kCellFlag), socket,
                absl::StrCat(absl::ToInt64Milliseconds(rpc::FromProto(cell.cell().timeout())))};
  start.has_results = true;
  return start;
}

std::string InputFor(const job::v1::Command& command) {
  if (command.has_cell()) {
    const auto& variables = command.cell().environment();
    const json::Object options = {{"env", json::Object(variables.begin(), variables.end())},
                                  {"describe", command.cell().describe()}};
    return absl::StrCat(json::Write(options), "\n", command.code());
  }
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
