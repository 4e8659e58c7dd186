#include <absl/status/status_macros.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/files/files.h"
#include "common/service/service.h"
#include "common/telemetry/log.h"
#include "executor-svc/egress/fetch_settings.h"
#include "executor-svc/executor.h"
#include "executor-svc/grpc_service.h"
#include "executor-svc/launchers/cgroups/tree.h"
#include "executor-svc/launchers/namespaces/namespaces_launcher.h"

namespace tollbox::executor {
namespace {

struct Settings {
  Capacity capacity;
  bool require_cgroups = true;
  uid_t sandbox_uid = kDefaultSandboxUid;
  egress::FetchRules http_get;
};

// Jobs often wait, so there are more slots than cores, as long as each has a gibibyte.
int64_t DefaultSlots() {
  const int64_t gibibytes = (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) >> 30;
  const int64_t cores = std::thread::hardware_concurrency();
  return std::max<int64_t>(std::min(4 * cores, gibibytes), 2);
}

absl::StatusOr<Settings> ReadSettings(const config::Section& config) {
  Settings settings;
  settings.capacity.slots =
      static_cast<int>(config.Integer("slots", DefaultSlots(), {.min = 1, .max = 4096}));
  settings.capacity.queue = config.Integer("queue", 256, {.min = 0, .max = 65536});
  settings.require_cgroups = config.Flag("require_cgroups", true);
  settings.sandbox_uid = static_cast<uid_t>(
      config.Integer("sandbox_uid", kDefaultSandboxUid, {.min = 1, .max = INT32_MAX}));
  settings.http_get = egress::ReadFetchRules(config.Child("http_get"));
  ABSL_RETURN_IF_ERROR(config.Finish());
  return settings;
}

// Gives null if there are none and that is allowed.
absl::StatusOr<std::unique_ptr<cgroups::Tree>> OpenCgroups(bool required, Metrics& metrics) {
  absl::StatusOr<std::unique_ptr<cgroups::Tree>> tree = cgroups::Tree::Create();
  if (tree.ok()) {
    metrics.cgroup_version.Set((*tree)->layout().version == cgroups::Version::kV1 ? 1 : 2);
  } else if (!required) {
    log::Warning(
        "RUNNING WITHOUT CGROUPS: jobs have no true memory ceiling, so a hostile one can exhaust "
        "this machine. Do not serve strangers.",
        {{"cause", tree.status().message()}});
    return nullptr;
  }
  return tree;
}

absl::Status Run(service::Runtime& runtime) {
  ABSL_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(runtime.config));
  Metrics metrics{.registry = runtime.metrics};
  const std::filesystem::path prefix = files::ProgramFolder().parent_path();
  ABSL_ASSIGN_OR_RETURN(const Images images, Images::Load(prefix / "share/images"));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<cgroups::Tree> cgroups,
                        OpenCgroups(settings.require_cgroups, metrics));
  ABSL_ASSIGN_OR_RETURN(
      const std::unique_ptr<Launcher> launcher,
      NewNamespacesLauncher(
          {.libexec = prefix / "libexec", .cgroups = cgroups.get(), .uid = settings.sandbox_uid}));

  Executor executor(*launcher, images, settings.capacity, metrics, settings.http_get);
  if (const absl::Status health = executor.CheckHealth(); !health.ok()) {
    return absl::FailedPreconditionError(health.message());
  }
  log::Info("sandboxes work", {{"launcher", launcher->name()},
                               {"slots", settings.capacity.slots},
                               {"queue", settings.capacity.queue}});

  GrpcService service(executor);
  rpc::Server server(runtime.metrics);
  service.AddTo(server);
  return runtime.Serve(server, [&] { return executor.CheckHealth(); });
}

}  // namespace
}  // namespace tollbox::executor

int main(int argc, char** argv) {
  return tollbox::service::Main("executor", argc, argv, tollbox::executor::Run);
}
