#include "cli/doctor/executor.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <csignal>

#include "cli/client/gateway.h"
#include "local/servers/servers.h"

namespace tollbox::cli::doctor {
namespace {

// A start that fails ends by itself, so this is only for one that hangs, on however slow a machine.
constexpr absl::Duration kExecutorStartTime = absl::Minutes(15);
constexpr absl::Duration kExecutorAnswerTime = absl::Seconds(10);

}  // namespace

absl::StatusOr<std::unique_ptr<LocalExecutor>> LocalExecutor::Reach(
    const Installation& installation, Installation::Base base, json::Value config) {
  std::unique_ptr<LocalExecutor> found;
  if (const json::Value& stack = installation.running(); !stack.IsNull()) {
    found.reset(new LocalExecutor("unix:" + (installation.data() / "run/executor.sock").string(),
                                  std::string(stack["metricsUrls"]["executor"].Text())));
    if (found->Describe().ok()) return found;
  }

  ABSL_ASSIGN_OR_RETURN(const local::Port port, local::Port::Reserve());
  const std::string address = "unix:" + (installation.scratch() / "run/trial.sock").string();
  const std::string metrics_address = absl::StrCat("127.0.0.1:", port.number());
  json::Value settings = config["executor"];
  settings.Set("listen", address);
  settings.Set("metrics_listen", metrics_address);
  settings.Set("require_cgroups", false);
  settings.Set("pool", 0);
  config.Set("executor", std::move(settings));
  found.reset(new LocalExecutor(address, absl::StrCat("http://", metrics_address, "/metrics")));
  ABSL_ASSIGN_OR_RETURN(Installation::Trial started, installation.Start("executor", base, config));
  Installation::Trial& trial = found->trial_.emplace(std::move(started));
  // It runs a test job on each launcher before it serves.
  for (const absl::Time start = absl::Now();;) {
    if (trial.child.WaitFor(std::max(absl::Milliseconds(100), (absl::Now() - start) / 10))) {
      return absl::UnavailableError(trial.log.LastWords());
    }
    absl::Status serving = found->Describe().status();
    if (serving.ok()) serving = found->Metrics().status();
    if (serving.ok()) return found;
    if (absl::Now() - start > kExecutorStartTime) return serving;
  }
}

absl::StatusOr<std::unique_ptr<LocalExecutor>> LocalExecutor::ReachForImages(
    const Installation& installation) {
  const json::Value settings =
      json::Object{{"build_images_at_start", false}, {"launcher", "namespaces"}, {"zygote", false}};
  return Reach(installation, Installation::Base::kInstallation,
               json::Object{{"executor", settings}});
}

LocalExecutor::~LocalExecutor() {
  if (!trial_) return;
  // So that it removes its cgroups.
  trial_->child.Signal(SIGTERM);
  trial_->child.WaitFor(kExecutorAnswerTime);
}

absl::StatusOr<executor::v1::DescribeSandboxesResponse> LocalExecutor::Describe() const {
  return SyncWait(client_.Call<executor::v1::DescribeSandboxesResponse>(
      executor::v1::DescribeSandboxesRequest(), kExecutorAnswerTime));
}

absl::StatusOr<std::string> LocalExecutor::Metrics() const {
  ABSL_ASSIGN_OR_RETURN(auto page, http_client::Send({.url = metrics_url_}));
  return std::move(page.body);
}

absl::Status LocalExecutor::BuildImage(const std::string& name) const {
  executor::v1::BuildImageRequest request;
  request.set_name(name);
  return SyncWait(client_.Call<executor::v1::BuildImageResponse>(request, kExecutorAnswerTime))
      .status();
}

}  // namespace tollbox::cli::doctor
