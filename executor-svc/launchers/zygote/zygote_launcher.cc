#include "executor-svc/launchers/zygote/zygote_launcher.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/synchronization/mutex.h>

#include <map>

#include "executor-svc/guest/zygote/contract.h"
#include "executor-svc/launchers/bubblewrap/process_watch.h"
#include "executor-svc/launchers/cgroups/control_files.h"
#include "executor-svc/launchers/init_process.h"
#include "executor-svc/launchers/namespaces/seccomp_filter.h"
#include "executor-svc/launchers/zygote/zygote.h"
#include "executor-svc/runtimes/program.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;

static_assert(guest::kSetupDescriptor == BubblewrapLauncher::kDataDescriptor);

// Launches the sandbox that a zygote lives in. Every mount that its children keep is read-only. It
// has no filter, since its children must mount, and so it runs nothing of any job's.
class HomeLauncher final : public BubblewrapLauncher {
 public:
  explicit HomeLauncher(const LauncherOptions& options) : BubblewrapLauncher(options) {}

  std::string_view name() const override { return kZygote; }

 private:
  absl::StatusOr<Recipe> RecipeFor(const SandboxSpec& spec, const fs::path& init,
                                   std::vector<std::string>) const override {
    if (!filter_.ok()) return filter_.status();
    const fs::path library = init.parent_path() / "tollbox-zygote.so";
    if (std::error_code error; !fs::exists(library, error)) {
      return absl::NotFoundError(library.string() + " is missing: run scripts/build");
    }
    job::v1::Command route;
    route.set_runtime(job::v1::RUNTIME_PYTHON_ROUTE);
    ABSL_ASSIGN_OR_RETURN(const guest::Start python, StartFor(route, {.image = &spec.image}));

    std::vector<std::string> all;
    const auto add = [&](std::initializer_list<std::string> more) { all.insert(all.end(), more); };
    add({"--ro-bind", spec.image.root, "/", "--ro-bind", library, "/init"});
    add({"--dev", "/dev", "--remount-ro", "/dev", "--proc", "/proc"});
    for (const std::string& variable : python.environment) {
      const size_t equals = variable.find('=');
      add({"--setenv", variable.substr(0, equals), variable.substr(equals + 1)});
    }
    all.insert(all.end(), python.argv.begin(), python.argv.end());
    add({"/init"});
    return Recipe{.arguments = std::move(all),
                  .mounted = {library, spec.image.root},
                  .data = guest::Pack({*filter_, python.Encode()}),
                  .resources = spec.resources};
  }

  const absl::StatusOr<std::string> filter_ = CompileSeccompFilter();
};

class ForkedSandbox final : public Sandbox {
 public:
  ForkedSandbox(std::shared_ptr<Zygote> zygote, std::unique_ptr<Meter> meter, Zygote::Child child)
      : zygote_(std::move(zygote)), meter_(std::move(meter)), child_(std::move(child)) {}

  ~ForkedSandbox() override { Destroy(); }

  absl::Status WatchProcesses(const Resources& limits) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t pid,
        cgroups::ReadNumber(absl::StrCat("/proc/self/fdinfo/", child_.process.get()), "Pid:"));
    ABSL_ASSIGN_OR_RETURN(meter_, ProcessWatch::Open(static_cast<pid_t>(pid), limits, ""));
    return absl::OkStatus();
  }

  Channel& init() override { return child_.channel; }

  // Every outcome is measured, so a job that we lost this way has none, and costs nothing.
  absl::StatusOr<Usage> Measure() override {
    if (zygote_->HasCollapsed()) return absl::UnavailableError("the zygote's sandbox has ended");
    return meter_->Measure();
  }

  std::vector<pollfd> Alarms() const override { return meter_->Alarms(); }
  std::shared_ptr<const void> origin() const override { return zygote_; }

  void Kill() override { KillInit(child_.process); }

  bool Destroy() override {
    const UniqueFd init = std::move(child_.process);
    if (!init.valid()) return false;
    const bool ended = EndInit(init);
    return (!meter_ || meter_->Remove()) && ended;
  }

 private:
  const std::shared_ptr<Zygote> zygote_;
  std::unique_ptr<Meter> meter_;
  Zygote::Child child_;
};

class ZygoteLauncher final : public Launcher {
 public:
  ZygoteLauncher(const LauncherOptions& options, ZygoteLifetime lifetime)
      : cgroups_(options.cgroups), lifetime_(lifetime), home_(options) {}

  std::string_view name() const override { return kZygote; }

  absl::StatusOr<std::unique_ptr<Sandbox>> Launch(const SandboxSpec& spec) override {
    ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Zygote> zygote, ZygoteFor(spec.image, nullptr));
    absl::StatusOr<std::unique_ptr<Sandbox>> sandbox = Fork(zygote, spec);
    if (sandbox.ok()) return sandbox;
    // It may have died since it was last asked.
    ABSL_ASSIGN_OR_RETURN(const auto successor, ZygoteFor(spec.image, zygote.get()));
    sandbox = Fork(successor, spec);
    if (sandbox.ok()) return sandbox;
    return absl::UnavailableError(
        absl::StrCat("A sandbox did not start: ", sandbox.status().message(), "."));
  }

 private:
  struct Current {
    std::weak_ptr<Zygote> zygote;
    int forks_left = 0;
    absl::Duration retires_at;
  };

  // Gives one that is not `failed`, and counts a fork against it.
  absl::StatusOr<std::shared_ptr<Zygote>> ZygoteFor(const Image& image, const Zygote* failed) {
    const absl::MutexLock lock(mutex_);
    Current& current = current_[image.root];
    std::shared_ptr<Zygote> zygote = current.zygote.lock();
    if (!zygote || zygote.get() == failed || current.forks_left == 0 ||
        clock_.Elapsed() >= current.retires_at) {
      ABSL_ASSIGN_OR_RETURN(zygote, Zygote::Start(home_, image));
      current = {zygote, lifetime_.sandboxes, clock_.Elapsed() + lifetime_.age};
    }
    --current.forks_left;
    return zygote;
  }

  absl::StatusOr<std::unique_ptr<Sandbox>> Fork(const std::shared_ptr<Zygote>& zygote,
                                                const SandboxSpec& spec) {
    Resources limits = spec.resources;
    // The one more is the init.
    ++limits.tasks;
    std::unique_ptr<cgroups::Group> group;
    if (cgroups_ != nullptr) {
      ABSL_ASSIGN_OR_RETURN(group, cgroups_->NewGroup(limits));
    }
    ABSL_ASSIGN_OR_RETURN(Zygote::Child child, zygote->Fork(spec, group.get()));
    auto sandbox = std::make_unique<ForkedSandbox>(zygote, std::move(group), std::move(child));
    if (cgroups_ == nullptr) ABSL_RETURN_IF_ERROR(sandbox->WatchProcesses(limits));
    return sandbox;
  }

  cgroups::Tree* const cgroups_;
  const ZygoteLifetime lifetime_;
  const Stopwatch clock_;
  HomeLauncher home_;
  absl::Mutex mutex_;
  // By the root of its image.
  std::map<fs::path, Current> current_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Launcher> NewZygoteLauncher(const LauncherOptions& options,
                                            ZygoteLifetime lifetime) {
  return std::make_unique<ZygoteLauncher>(options, lifetime);
}

}  // namespace tollbox::executor
