#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <csignal>

#include "cli/doctor/checks.h"
#include "common/rpc/client/client.h"
#include "local/servers/servers.h"
#include "tollbox/executor/v1/executor.pb.h"

namespace tollbox::cli::doctor {
namespace {

namespace v1 = executor::v1;

constexpr absl::Duration kStartTime = absl::Seconds(90);
constexpr absl::Duration kAnswerTime = absl::Seconds(10);

struct Sandboxes {
  v1::DescribeSandboxesResponse offer;
  std::string metrics;
};

absl::StatusOr<Sandboxes> Ask(const std::string& address, std::string_view metrics_url) {
  Sandboxes found;
  const rpc::Client executor(address);
  ABSL_ASSIGN_OR_RETURN(found.offer, SyncWait(executor.Call<v1::DescribeSandboxesResponse>(
                                         v1::DescribeSandboxesRequest(), kAnswerTime)));
  ABSL_ASSIGN_OR_RETURN(const auto page, http_client::Send({.url = std::string(metrics_url)}));
  found.metrics = page.body;
  return found;
}

std::string DefaultLauncher(const Installation& installation) {
  const bool selling = installation.settings().mode == local::Mode::kSelling;
  return installation.config()
      .Child("executor")
      .Text("launcher", selling ? "gvisor" : "namespaces");
}

// Only what bears on launchers: the rest of the operator's section could start building images.
json::Value TrialConfig(const Installation& installation, const std::string& address,
                        const std::string& metrics_address) {
  const config::Section own = installation.config().Child("executor");
  json::Value executor = json::Object{{"listen", address},
                                      {"metrics_listen", metrics_address},
                                      {"launcher", DefaultLauncher(installation)},
                                      {"require_cgroups", false},
                                      {"zygote", own.Flag("zygote", true)},
                                      {"pool", 0}};
  if (const auto runsc = own.Path("runsc")) executor.Set("runsc", runsc->string());
  if (own.Has("sandbox_uid")) executor.Set("sandbox_uid", own.Text("sandbox_uid", ""));
  return json::Object{{"executor", executor}};
}

// An executor runs a test job on each launcher before it serves.
absl::StatusOr<Sandboxes> AskNewExecutor(const Installation& installation) {
  ABSL_ASSIGN_OR_RETURN(const local::Port port, local::Port::Reserve());
  const std::string address = "unix:" + (installation.scratch() / "run/trial.sock").string();
  const std::string metrics_address = absl::StrCat("127.0.0.1:", port.number());
  ABSL_ASSIGN_OR_RETURN(Installation::Trial trial,
                        installation.Start("executor", Installation::Base::kNothing,
                                           TrialConfig(installation, address, metrics_address)));
  absl::StatusOr<Sandboxes> found;
  for (const absl::Time deadline = absl::Now() + kStartTime;
       !found.ok() && absl::Now() < deadline;) {
    if (trial.child.WaitFor(absl::Milliseconds(100))) {
      return absl::UnavailableError(trial.log.LastWords());
    }
    found = Ask(address, absl::StrCat("http://", metrics_address, "/metrics"));
  }
  // So that it removes its cgroups.
  trial.child.Signal(SIGTERM);
  trial.child.WaitFor(kAnswerTime);
  return found;
}

// The running one knows best: a service has cgroups that a shell may not.
absl::StatusOr<Sandboxes> Find(const Installation& installation) {
  if (const json::Value& stack = installation.running(); !stack.IsNull()) {
    absl::StatusOr<Sandboxes> found =
        Ask("unix:" + (installation.data() / "run/executor.sock").string(),
            stack["metricsUrls"]["executor"].Text());
    if (found.ok()) return found;
  }
  return AskNewExecutor(installation);
}

void JudgeCgroups(std::string_view metrics, bool required, Report& report) {
  for (const char* version : {"1", "2"}) {
    if (!metrics.contains(absl::StrCat("\ntollbox_executor_cgroup_version ", version))) continue;
    return report.Pass("cgroups", absl::StrCat("v", version, " caps each job's memory"));
  }
  constexpr std::string_view kCure =
      "Run as root, or on cgroups v2 in a delegated group: the unit from `tollbox init`, or "
      "`systemd-run --user --scope -p Delegate=yes tollbox up`.";
  if (!required) return report.Warn("cgroups", "none, so a job's memory has no true cap", kCure);
  report.Fail("cgroups", "none can be made from here, and this mode needs them",
              absl::StrCat(kCure, " To go without, set executor.require_cgroups: false."));
}

void JudgeLauncher(const v1::LauncherState& launcher, bool is_default, Report& report) {
  if (launcher.available()) {
    report.Pass(launcher.name(),
                is_default ? "ran a test job, and is the default" : "ran a test job");
  } else if (is_default) {
    report.Fail(launcher.name(), "a test job did not run", launcher.problem());
  } else if (launcher.name() == "gvisor") {
    report.Warn(launcher.name(), "a test job did not run, so sandbox.run is refused",
                launcher.problem());
  } else if (launcher.name() == "zygote") {
    report.Warn(launcher.name(), "a test job did not run, so the Python route is slower",
                launcher.problem());
  }
}

}  // namespace

void CheckSandboxes(const Installation& installation, Report& report) {
  const absl::StatusOr<Sandboxes> found = Find(installation);
  if (!found.ok()) {
    return report.Fail(DefaultLauncher(installation), "a test job did not run",
                       found.status().message());
  }
  JudgeCgroups(found->metrics,
               installation.config().Child("executor").Flag("require_cgroups", true), report);
  for (const v1::LauncherState& launcher : found->offer.launchers()) {
    JudgeLauncher(launcher, launcher.name() == found->offer.default_launcher(), report);
  }
}

}  // namespace tollbox::cli::doctor
