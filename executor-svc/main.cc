#include <absl/status/status_macros.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/async/periodic.h"
#include "common/files/files.h"
#include "common/process/privileges.h"
#include "common/service/service.h"
#include "common/telemetry/log.h"
#include "executor-svc/executor.h"
#include "executor-svc/grpc_service.h"
#include "executor-svc/jobs/staged_job.h"
#include "executor-svc/launchers/bubblewrap/disk.h"
#include "executor-svc/launchers/cgroups/tree.h"
#include "executor-svc/launchers/gvisor/gvisor_launcher.h"
#include "executor-svc/launchers/namespaces/namespaces_launcher.h"
#include "executor-svc/launchers/zygote/zygote_launcher.h"
#include "executor-svc/sandbox_service.h"
#include "executor-svc/selling/shop.h"
#include "executor-svc/selling/subordinate_user.h"
#include "executor-svc/sessions/handover.h"
#include "executor-svc/settings.h"

namespace tollbox::executor {
namespace {

// Gives null if there are none and that is allowed.
absl::StatusOr<std::unique_ptr<cgroups::Tree>> OpenCgroups(const Settings& settings,
                                                           Metrics& metrics) {
  absl::StatusOr<std::unique_ptr<cgroups::Tree>> tree =
      cgroups::Tree::Create(settings.memory_bytes);
  if (tree.ok()) {
    metrics.cgroup_version.Set((*tree)->layout().version == cgroups::Version::kV1 ? 1 : 2);
  } else if (!settings.require_cgroups) {
    log::Warning(
        "RUNNING WITHOUT CGROUPS: jobs have no true memory ceiling, so a hostile one can exhaust "
        "this machine. Do not serve strangers.",
        {{"cause", tree.status().message()}});
    return nullptr;
  }
  return tree;
}

// Repeated, since a container's runtime turns it on again whenever it updates the container.
absl::Duration KeepGroupOomKillOff(const cgroups::Tree* tree) {
  if (tree == nullptr) return absl::Hours(24);
  const absl::Status status = tree->DisableGroupOomKill();
  if (status.ok()) return absl::Seconds(1);
  log::Warning(
      "if memory runs out, every sandbox will end. Set the kubelet's "
      "singleProcessOOMKill, or the unit's OOMPolicy=continue.",
      {{"cause", status.message()}});
  return absl::Hours(1);
}

// Gives an empty path if there can be no disks.
std::filesystem::path FindDiskFolder(const Settings& settings) {
  const absl::StatusOr<std::filesystem::path> folder =
      PrepareDiskFolder(settings.disk_folder, settings.sandbox_uid);
  if (folder.ok()) {
    log::Info("larger sessions keep their files on disks", {{"folder", folder->string()}});
  } else {
    log::Info("larger sessions keep their files in memory", {{"cause", folder.status().message()}});
  }
  return folder.value_or("");
}

// A sandbox keeps up to ten, so a shell's usual 1,024 would not last.
void AllowManyDescriptors() {
  constexpr rlim_t kEnough = 65'536;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp(kEnough, files.rlim_cur, files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
}

// Files of any size pass through, and must not leave their pieces behind in gRPC's buffers or in
// each thread's arena.
void BoundTransferMemory(rpc::Server::Options& options) {
  options.stream_window_bytes = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, 512 << 10);
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
}

// The operator may install another at any time, which new sandboxes then use.
absl::Duration SampleGvisorRelease(const Shop& shop, const Settings& settings,
                                   telemetry::Registry& metrics) {
  telemetry::Gauge& gauge = metrics.GetGauge(
      "tollbox_executor_gvisor_release_timestamp_seconds",
      "When the gVisor that a shop uses was released. 1 if unknown, 0 if not selling.");
  if (shop.is_selling) {
    gauge.Set(static_cast<double>(
        GvisorRelease(settings.runsc).transform(absl::ToUnixSeconds).value_or(1)));
  }
  return absl::Minutes(10);
}

GvisorPlatform PlatformFor(const Settings& settings, const LauncherOptions& options,
                           const Image& image) {
  if (!settings.kvm || access(settings.runsc.c_str(), X_OK) != 0) return GvisorPlatform::kSystrap;
  return ChooseGvisorPlatform(files::Read("/proc/cpuinfo").value_or(""), [&] {
    return Probe(*NewGvisorLauncher(options, settings.runsc, GvisorPlatform::kKvm), image);
  });
}

// The default one is first.
std::vector<std::unique_ptr<Launcher>> NewLaunchers(const Settings& settings,
                                                    const LauncherOptions& options,
                                                    const Image& image) {
  std::vector<std::unique_ptr<Launcher>> launchers;
  if (!settings.always_gvisor) launchers.push_back(NewNamespacesLauncher(options));
  launchers.push_back(
      NewGvisorLauncher(options, settings.runsc, PlatformFor(settings, options, image)));
  if (!settings.always_gvisor && settings.zygote) launchers.push_back(NewZygoteLauncher(options));
  return launchers;
}

absl::Status Run(service::Runtime& runtime) {
  const std::filesystem::path prefix = files::ProgramFolder().parent_path();
  const Settings settings =
      Settings::Read(runtime.root, runtime.config, prefix, cgroups::AvailableMemory());
  const Shop shop = Shop::Read(runtime.root, runtime.config);
  ABSL_RETURN_IF_ERROR(runtime.config.Finish());
  if (settings.always_gvisor) ABSL_RETURN_IF_ERROR(shop.CheckGvisor(settings.runsc));
  AllowManyDescriptors();
  BoundTransferMemory(runtime.options);
  Metrics metrics{.registry = runtime.metrics};
  // First, since under cgroups v2 it must be done while the executor has no child.
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<cgroups::Tree> cgroups,
                        OpenCgroups(settings, metrics));
  if (shop.is_selling && !process::IsRoot()) {
    ABSL_RETURN_IF_ERROR(TakeSubordinateUser(settings.sandbox_uid));
  }
  const Periodic oom_group([&] { return KeepGroupOomKillOff(cgroups.get()); });
  const Periodic gvisor_age([&] { return SampleGvisorRelease(shop, settings, runtime.metrics); });
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Images> images, Images::Open(settings.images));
  const LauncherOptions options = {.libexec = prefix / "libexec",
                                   .cgroups = cgroups.get(),
                                   .uid = settings.sandbox_uid,
                                   .disk_folder = FindDiskFolder(settings)};
  Launchers launchers(NewLaunchers(settings, options, images->default_image()));

  Executor executor(launchers, *images, settings.capacity, metrics, settings.outbound);
  if (const absl::Status health = executor.CheckHealth(); !health.ok()) {
    return absl::FailedPreconditionError(health.message());
  }
  log::Info("sandboxes work", {{"launcher", launchers.preferred().name()},
                               {"memory_mib", settings.memory_bytes >> 20},
                               {"slots", settings.capacity.slots},
                               {"pool", settings.capacity.pool},
                               {"sessions", settings.capacity.sessions},
                               {"queue", settings.capacity.queue}});

  GrpcService service(executor);
  SandboxService sessions(executor);
  rpc::Server server(runtime.metrics);
  service.AddTo(server);
  sessions.AddTo(server);
  Handover handover(executor.sessions(), settings.drain_sessions);
  runtime.is_needed = [&] { return handover.IsUnderWay(); };
  runtime.linger_timeout = handover.timeout();
  return runtime.Serve(server, [&] { return executor.CheckHealth(); });
}

}  // namespace
}  // namespace tollbox::executor

int main(int argc, char** argv) {
  return tollbox::service::Main("executor", argc, argv, tollbox::executor::Run);
}
