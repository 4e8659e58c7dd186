#include "common/service/service.h"

#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#include <absl/status/status_macros.h>
#include <absl/strings/strip.h>

#include <csignal>
#include <cstdio>

#include "common/telemetry/log.h"

namespace tollbox::service {
namespace {

constexpr absl::Duration kHealthInterval = absl::Seconds(1);
constexpr absl::Duration kDrainTime = absl::Seconds(5);

// gRPC and protobuf log through Abseil.
class LibraryLog final : public absl::LogSink {
 public:
  LibraryLog() {
    absl::InitializeLog();
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
    absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
    absl::AddLogSink(this);
  }
  ~LibraryLog() override { absl::RemoveLogSink(this); }
  void Send(const absl::LogEntry& entry) override { log::Error(entry.text_message()); }
};

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

bool WaitForStopSignal(absl::Duration timeout) {
  const sigset_t signals = StopSignals();
  const timespec wait = absl::ToTimespec(timeout);
  return sigtimedwait(&signals, nullptr, &wait) > 0;
}

std::vector<std::filesystem::path> ConfigFiles(std::span<char*> arguments) {
  std::vector<std::filesystem::path> files;
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::string_view argument = arguments[i];
    if (absl::ConsumePrefix(&argument, "--config=")) {
      files.emplace_back(argument);
    } else if (argument == "--config" && i + 1 < arguments.size()) {
      files.emplace_back(arguments[++i]);
    } else {
      return {};
    }
  }
  return files;
}

absl::Status Run(std::string_view name, std::span<const std::filesystem::path> files,
                 const std::function<absl::Status(Runtime&)>& run) {
  ABSL_ASSIGN_OR_RETURN(const config::Section root, config::Section::Load(files));
  const config::Section config = root.Child(name);
  telemetry::Registry metrics;
  Runtime runtime{root, config, metrics, config.RequiredText("listen"),
                  config.Text("metrics_listen", "")};
  return run(runtime);
}

}  // namespace

absl::Status Runtime::Serve(rpc::Server& server, const std::function<absl::Status()>& check_health,
                            size_t max_request_bytes) {
  if (!metrics_listen.empty()) ABSL_RETURN_IF_ERROR(metrics.Serve(metrics_listen));
  ABSL_RETURN_IF_ERROR(server.Start(listen, max_request_bytes));
  log::Info("serving", {{"address", listen}});
  bool healthy = true;
  while (!WaitForStopSignal(kHealthInterval)) {
    const absl::Status health = check_health ? check_health() : absl::OkStatus();
    if (health.ok() == healthy) continue;
    healthy = health.ok();
    server.SetServing(healthy);
    (healthy ? log::Info : log::Warning)("health changed", {{"health", health}});
  }
  log::Info("stopping");
  server.Stop(kDrainTime);
  return absl::OkStatus();
}

int Main(std::string_view name, int argc, char** argv,
         const std::function<absl::Status(Runtime&)>& run) {
  const std::vector<std::filesystem::path> files = ConfigFiles({argv + 1, argv + argc});
  if (files.empty()) {
    absl::FPrintF(stderr,
                  "Usage: %s --config FILE [--config FILE]...\n"
                  "Runs the %s service. Later files override earlier ones.\n",
                  argv[0], name);
    return argc == 2 && std::string_view(argv[1]) == "--help" ? 0 : kBadConfigExitCode;
  }

  // Blocked before any thread starts, so that only Serve sees them.
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  log::SetService(name);
  const LibraryLog library_log;

  const absl::Status status = Run(name, files, run);
  if (status.ok()) return 0;
  log::Error(status.message());
  const bool bad_config = absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status);
  return bad_config ? kBadConfigExitCode : 1;
}

}  // namespace tollbox::service
