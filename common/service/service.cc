#include "common/service/service.h"

#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <sys/signalfd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "common/files/unique_fd.h"
#include "common/service/network.h"
#include "common/telemetry/log.h"
#include "common/tls/identity.h"

namespace tollbox::service {
namespace {

constexpr absl::Duration kHealthInterval = absl::Seconds(1);
// Until the first check passes, since the services that it asks may still be starting. It grows as
// they take longer, so as not to keep the processor from them.
constexpr absl::Duration kFirstHealthInterval = absl::Milliseconds(100);
constexpr int kRoundsPerTrim = 5;
constexpr absl::Duration kLingerInterval = absl::Milliseconds(250);
// For calls that were cancelled to give back what they hold.
constexpr absl::Duration kCleanUpTime = absl::Seconds(3);
// For a service that is told to stop while it starts.
constexpr absl::Duration kTimeToFinishStarting = absl::Seconds(5);

std::atomic<bool> has_begun_serving = false;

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
  const absl::Time deadline = absl::Now() + timeout;
  for (;;) {
    const timespec wait = absl::ToTimespec(std::max(deadline - absl::Now(), absl::ZeroDuration()));
    if (sigtimedwait(&signals, nullptr, &wait) > 0) return true;
    // SIGCONT interrupts the wait.
    if (errno != EINTR) return false;
  }
}

// Whatever is then still open is left as a crash would leave it: holds expire, and retries resume.
void ExitAfterSignalOr(absl::Duration timeout, std::function<void()> on_timeout) {
  std::thread([timeout, on_timeout = std::move(on_timeout)] {
    if (!WaitForStopSignal(timeout) && timeout > absl::ZeroDuration()) on_timeout();
    absl::SleepFor(kCleanUpTime);
    log::Warning("stopping with calls still open");
    std::_Exit(0);
  }).detach();
}

// A start may wait minutes for a database or a migration, which is one transaction and safe to cut.
// The signal is left pending, for Serve.
void ExitIfStoppedWhileStarting() {
  std::thread([] {
    const sigset_t signals = StopSignals();
    const UniqueFd pending(signalfd(-1, &signals, SFD_CLOEXEC));
    pollfd event = {.fd = pending.get(), .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&event, 1, -1)) != 1) return;
    absl::SleepFor(kTimeToFinishStarting);
    if (has_begun_serving) return;
    log::Info("stopping before it has started");
    std::_Exit(0);
  }).detach();
}

struct Arguments {
  // Empty if the arguments are wrong.
  std::vector<std::filesystem::path> files;
  bool migrate = false;
};

Arguments ParseArguments(std::span<char*> arguments) {
  Arguments parsed;
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::string_view argument = arguments[i];
    if (absl::ConsumePrefix(&argument, "--config=")) {
      parsed.files.emplace_back(argument);
    } else if (argument == "--config" && i + 1 < arguments.size()) {
      parsed.files.emplace_back(arguments[++i]);
    } else if (argument == "--migrate") {
      parsed.migrate = true;
    } else {
      return {};
    }
  }
  return parsed;
}

absl::Status Run(std::string_view name, const config::Section& root,
                 const std::function<absl::Status(Runtime&)>& run) {
  const config::Section config = root.Child(name);
  telemetry::Registry metrics;
  Runtime runtime{.root = root,
                  .config = config,
                  .metrics = metrics,
                  .listen = config.RequiredText("listen"),
                  .metrics_listen = config.Text("metrics_listen", ""),
                  .health_listen = config.Text("health_listen", ""),
                  .allow_plaintext = config.Flag("allow_plaintext", false),
                  .drain_delay = config.Duration("drain_delay", absl::ZeroDuration()),
                  .drain_timeout = config.Duration("drain_timeout", kDrainTimeout),
                  .identity = ReadMutualTls(config, name)};
  runtime.options = {.identity = runtime.identity, .callers = {"gateway"}};
  return run(runtime);
}

// A service believes what its callers say, so it must know who they are.
absl::Status CheckExposure(const Runtime& runtime) {
  const bool is_open = !runtime.options.callers.empty() && !runtime.options.identity;
  if (!is_open || runtime.allow_plaintext || IsLocal(runtime.listen)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("anyone who can reach ", runtime.listen,
                   " could call this service: set mtls.cert_file, mtls.key_file and mtls.ca_file, "
                   "or `allow_plaintext: on` if the network itself checks callers"));
}

void FollowCertificates(const Runtime& runtime) {
  for (const auto& identity : {runtime.identity, runtime.public_identity}) {
    if (identity == nullptr) continue;
    identity->Reload();
    runtime.metrics
        .GetGauge("tollbox_tls_certificate_expiry_timestamp_seconds",
                  "When the certificate in use expires.",
                  {{"use", identity->mutual() ? "mtls" : "public"}})
        .Set(static_cast<double>(absl::ToUnixSeconds(identity->Current()->expires)));
  }
}

}  // namespace

absl::Status Runtime::Serve(rpc::Server& server,
                            const std::function<absl::Status()>& check_health) {
  ABSL_RETURN_IF_ERROR(CheckExposure(*this));
  FollowCertificates(*this);
  if (!metrics_listen.empty()) ABSL_RETURN_IF_ERROR(metrics.Serve(metrics_listen));
  ABSL_RETURN_IF_ERROR(server.Start(listen, options));
  if (!health_listen.empty()) ABSL_RETURN_IF_ERROR(probes.Start(health_listen));
  has_begun_serving = true;
  log::Info("serving", {{"address", listen}});

  bool healthy = true;
  bool has_passed = false;
  const auto interval = [&, start = absl::Now()] {
    if (has_passed) return kHealthInterval;
    return std::clamp((absl::Now() - start) / 10, kFirstHealthInterval, kHealthInterval);
  };
  for (int64_t round = 1; !WaitForStopSignal(interval()); ++round) {
    // Or the allocator would keep for good what the largest burst needed.
    if (round % kRoundsPerTrim == 0) malloc_trim(0);
    FollowCertificates(*this);
    const absl::Status health = check_health();
    has_passed |= health.ok();
    if (std::exchange(healthy, health.ok()) == health.ok()) continue;
    server.SetServing(healthy);
    if (!health_listen.empty() && probes_follow_health) probes.SetServing(healthy);
    (has_passed && !healthy ? log::Warning : log::Info)("health changed", {{"health", health}});
  }

  server.SetServing(false);
  if (!health_listen.empty()) probes.SetServing(false);
  draining.request_stop();
  log::Info("stopping");
  bool hurried = WaitForStopSignal(drain_delay);
  const absl::Time linger_until = absl::Now() + linger_timeout;
  while (!hurried && is_needed && absl::Now() < linger_until && is_needed()) {
    FollowCertificates(*this);
    hurried = WaitForStopSignal(kLingerInterval);
  }
  if (hurried) drain_timeout = absl::ZeroDuration();
  ExitAfterSignalOr(drain_timeout, before_forced_exit);
  closing.request_stop();
  server.Stop(drain_timeout);
  return absl::OkStatus();
}

int Main(std::string_view name, int argc, char** argv,
         const std::function<absl::Status(Runtime&)>& run,
         const std::function<absl::Status(const config::Section&)>& migrate) {
  const Arguments arguments = ParseArguments({argv + 1, argv + argc});
  if (arguments.files.empty() || (arguments.migrate && !migrate)) {
    absl::FPrintF(stderr,
                  "Usage: %s --config FILE [--config FILE]...%s\n"
                  "Runs the %s service. Later files override earlier ones.\n%s",
                  argv[0], migrate ? " [--migrate]" : "", name,
                  migrate ? "With --migrate, it brings its schema up to date and exits.\n" : "");
    return argc == 2 && std::string_view(argv[1]) == "--help" ? 0 : kBadConfigExitCode;
  }

  // Blocked before any thread starts, so that only Serve sees them.
  const sigset_t signals = StopSignals();
  if (!arguments.migrate) pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  // gRPC's threads outlive main, and one that is reconnecting would crash in a cleaned-up OpenSSL.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  log::SetService(name);
  const LibraryLog library_log;
  if (migrate && !arguments.migrate) ExitIfStoppedWhileStarting();

  const absl::StatusOr<config::Section> root = config::Section::Load(arguments.files);
  absl::Status status = root.status();
  if (root.ok()) status = arguments.migrate ? migrate(root->Child(name)) : Run(name, *root, run);
  if (status.ok()) return 0;
  log::Error(status.message());
  const bool bad_config = absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status);
  return bad_config ? kBadConfigExitCode : 1;
}

}  // namespace tollbox::service
