#include "executor-svc/runtimes/program.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <map>
#include <vector>

#include "common/rpc/time.h"

namespace tollbox::executor {
namespace {

using enum job::v1::Runtime;

// Node makes these for itself, and aborts without a word if it cannot.
constexpr int kNodeThreads = 10;

// For a cell's error, and the JSON around its results.
constexpr int64_t kCellReportBytes = 512 << 10;

using Variables = std::map<std::string, std::string>;

Variables Defaults() {
  return {
      {"HOME", guest::kHome},
      {"LANG", "C.UTF-8"},
      {"USER", "user"},
      {"XDG_CACHE_HOME", "/tmp/.cache"},
      // So that a job which is stopped keeps what it has printed.
      {"PYTHONUNBUFFERED", "1"},
      // NumPy would start a thread for each of the host's cores, and threads count as processes.
      {"OPENBLAS_NUM_THREADS", "1"},
      // The image is read-only, so `pip install` and `npm install -g` write to ~/.local.
      {"PATH", "/home/user/.local/bin:/usr/bin:/bin"},
      {"NODE_PATH", "/home/user/.local/lib/node_modules"},
      {"NPM_CONFIG_PREFIX", "/home/user/.local"},
      {"NPM_CONFIG_CACHE", "/tmp/.cache/npm"},
      // Neither should make requests that nobody asked for, or keep trying a refused one.
      {"NPM_CONFIG_AUDIT", "false"},
      {"NPM_CONFIG_UPDATE_NOTIFIER", "false"},
      {"NPM_CONFIG_FETCH_RETRIES", "0"},
      {"PIP_DISABLE_PIP_VERSION_CHECK", "1"},
      {"PIP_RETRIES", "1"},
  };
}

// They are set even with no network, so that a client is told why it has none.
Variables ProxySettings(bool network) {
  const std::string proxy = absl::StrCat("http://127.0.0.1:", guest::kProxyPort);
  const std::string own = "localhost,127.0.0.1,0.0.0.0,sandbox";
  Variables variables = {{"http_proxy", proxy}, {"https_proxy", proxy}, {"no_proxy", own},
                         {"HTTP_PROXY", proxy}, {"HTTPS_PROXY", proxy}, {"NO_PROXY", own}};
  if (network) {
    // For fetch(). It slows Node's start, and Node warns that it is new.
    variables["NODE_USE_ENV_PROXY"] = "1";
    variables["NODE_OPTIONS"] = "--disable-warning=UNDICI-EHPA";
  }
  return variables;
}

// Each is "NAME=value": our defaults, overridden by the command's own.
std::vector<std::string> EnvironmentFor(const job::v1::Command& command, bool network) {
  Variables variables(command.environment().begin(), command.environment().end());
  if (command.has_terminal()) variables.emplace("TERM", "xterm-256color");
  variables.merge(Defaults());
  variables.merge(ProxySettings(network));
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables) environment.push_back(absl::StrCat(name, "=", value));
  return environment;
}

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
    case RUNTIME_PYTHON_ROUTE:
      return Interpret({"/usr/bin/python3", "-I", "-c"}, "python_route.py");
    default:
      return std::vector<std::string>(command.argv().begin(), command.argv().end());
  }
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
  // One task is the init. The other lets the sandbox's meter see the limit passed.
  guest::Start start = {.environment = EnvironmentFor(command, options.network),
                        .folder = command.working_directory(),
                        .max_tasks = static_cast<uint32_t>(options.tasks + 2)};
  if (command.has_terminal()) start.terminal = SizeOf(command.terminal());
  ABSL_ASSIGN_OR_RETURN(start.argv, ArgumentsFor(command, options));
  return start;
}

guest::TerminalSize SizeOf(const job::v1::TerminalSize& size) {
  return {static_cast<uint16_t>(size.columns()), static_cast<uint16_t>(size.rows())};
}

std::string InterpreterOf(const job::v1::Command& command) {
  if (!command.has_cell()) return "";
  const job::v1::Cell& cell = command.cell();
  return absl::StrCat(cell.language() == RUNTIME_NODE ? "javascript-" : "python-", cell.context());
}

absl::StatusOr<guest::Start> StartInterpreterFor(const job::v1::Job& cell,
                                                 const std::string& socket,
                                                 const SandboxOptions& options) {
  ABSL_ASSIGN_OR_RETURN(guest::Start start, StartFor(cell.command(), options));
  if (cell.command().cell().language() == RUNTIME_NODE) {
    std::vector<std::string> node = Node(options);
    node.emplace_back("-e");
    ABSL_ASSIGN_OR_RETURN(start.argv, Interpret(std::move(node), "interpreter.js"));
  } else {
    ABSL_ASSIGN_OR_RETURN(start.argv,
                          Interpret({"/usr/bin/python3", "-P", "-c"}, "interpreter.py"));
  }
  start.argv.push_back(socket);
  start.argv.push_back(absl::StrCat(cell.limits().artifact_bytes() - kCellReportBytes));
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
  if (command.has_cell()) return command.code();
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
