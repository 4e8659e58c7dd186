#include "executor-svc/launchers/gvisor/gvisor_launcher.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>

#include "executor-svc/launchers/bubblewrap/disk.h"
#include "libs/json/json.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;

// Its host tasks are only a backstop, since it crashes at that limit.
constexpr int64_t kOwnTasks = 512, kHostTasksPerTask = 6;

constexpr std::string_view kCure =
    " gVisor needs a working runsc: run `libexec/install-gvisor FOLDER`, and set "
    "executor.runsc to FOLDER/runsc.";

json::Value Mount(const char* folder, const char* type, const std::string& source,
                  json::Array options) {
  return json::Object{
      {"destination", folder}, {"type", type}, {"source", source}, {"options", std::move(options)}};
}

// The OCI runtime configuration: all that a job can see. `on_disk` maps scratch folders to where
// runsc finds them.
std::string Configuration(const SandboxSpec& spec, const std::vector<std::string>& init_command,
                          const std::map<std::string, std::string>& on_disk) {
  json::Array mounts = {Mount("/proc", "proc", "proc", {})};
  json::Object hints;
  const std::vector<std::string> options = {absl::StrCat("size=", spec.disk_bytes), "mode=755",
                                            "uid=1000", "gid=1000"};
  for (const char* folder : guest::kScratchFolders) {
    const auto source = on_disk.find(folder);
    if (source == on_disk.end()) {
      mounts.push_back(Mount(folder, "tmpfs", "tmpfs", {options.begin(), options.end()}));
      continue;
    }
    // With these it is still gVisor's own tmpfs, but its pages are in one file on the disk.
    mounts.push_back(Mount(folder, "bind", source->second, {}));
    const std::string hint = absl::StrCat("dev.gvisor.spec.mount.", FolderOnDisk(folder), ".");
    hints.insert(hints.end(), {{hint + "source", source->second},
                               {hint + "type", "tmpfs"},
                               {hint + "share", "container"},
                               {hint + "options", absl::StrJoin(options, ",")}});
  }
  const json::Object process = {{"user", json::Object{{"uid", 1000}, {"gid", 1000}}},
                                {"args", json::Array(init_command.begin(), init_command.end())},
                                {"cwd", "/"},
                                {"noNewPrivileges", true}};
  return json::Write(json::Object{{"ociVersion", "1.0.0"},
                                  {"hostname", "sandbox"},
                                  {"root", json::Object{{"path", "/image"}, {"readonly", true}}},
                                  {"process", process},
                                  {"annotations", std::move(hints)},
                                  {"mounts", std::move(mounts)}});
}

std::string PassOn(int descriptor) {
  return absl::StrCat("--pass-fd=", descriptor, ":", descriptor);
}

class GvisorLauncher final : public BubblewrapLauncher {
 public:
  GvisorLauncher(const LauncherOptions& options, fs::path runsc, GvisorPlatform platform)
      : BubblewrapLauncher(options),
        runsc_(std::move(runsc)),
        kvm_(platform == GvisorPlatform::kKvm) {}

  std::string_view name() const override { return kGvisor; }
  int64_t own_memory_bytes() const override { return kGvisorMemoryBytes; }

  absl::StatusOr<std::unique_ptr<Sandbox>> Launch(const SandboxSpec& spec) override {
    absl::StatusOr<std::unique_ptr<Sandbox>> sandbox = BubblewrapLauncher::Launch(spec);
    if (sandbox.ok() || absl::IsResourceExhausted(sandbox.status())) return sandbox;
    return absl::UnavailableError(absl::StrCat(sandbox.status().message(), kCure));
  }

 private:
  absl::StatusOr<Recipe> RecipeFor(const SandboxSpec& spec, const fs::path& init,
                                   std::vector<std::string> init_command) const override {
    std::error_code error;
    const fs::path runsc = fs::canonical(runsc_, error);
    if (error) return absl::NotFoundError("runsc is missing");

    std::vector<std::string> all;
    const auto add = [&](std::initializer_list<std::string> more) { all.insert(all.end(), more); };
    add({"--ro-bind", spec.image.root, "/image", "--ro-bind", init, "/image/init"});
    std::vector<fs::path> mounted = {runsc, init, spec.image.root};
    if (spec.snapshots)
      add({"--ro-bind", mounted.emplace_back(spec.image.snapshots), "/image/run"});
    add({"--ro-bind", runsc, "/runsc", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"});
    if (kvm_) add({"--dev-bind", "/dev/kvm", "/dev/kvm"});
    // Newer releases keep their kernel and their helpers beside runsc.
    if (const fs::path helpers = runsc.parent_path() / "gvisor-bin"; fs::exists(helpers, error)) {
      add({"--ro-bind", mounted.emplace_back(helpers), "/gvisor-bin"});
    }
    std::map<std::string, std::string> on_disk;
    for (const char* folder : guest::kScratchFolders) {
      const std::optional<fs::path> source = OnDisk(spec, folder);
      if (source) add({"--bind", *source, on_disk[folder] = "/disk/" + FolderOnDisk(folder)});
    }
    add({"--ro-bind-data", absl::StrCat(kDataDescriptor), "/bundle/config.json"});
    add({"/image/init", std::string(guest::kEncloseFlag)});
    add({"/runsc", "--root=/tmp/state", "--rootless", "--ignore-cgroups"});
    add({kvm_ ? "--platform=kvm" : "--platform=systrap"});
    add({"--network=none", "--overlay2=none", "run", PassOn(guest::kControlDescriptor)});
    if (spec.proxy_socket) add({PassOn(guest::kProxyDescriptor)});
    add({"--bundle=/bundle", "sandbox"});

    init_command.emplace_back(guest::kGvisorFlag);
    return Recipe{.arguments = std::move(all),
                  .mounted = std::move(mounted),
                  .data = Configuration(spec, init_command, on_disk),
                  .resources = {spec.resources.memory_bytes + kGvisorMemoryBytes,
                                kOwnTasks + kHostTasksPerTask * spec.resources.tasks},
                  .memory_file = "runsc-memory",
                  .kernel_process = "runsc-sandbox"};
  }

  const fs::path runsc_;
  const bool kvm_;
};

}  // namespace

std::unique_ptr<Launcher> NewGvisorLauncher(const LauncherOptions& options, fs::path runsc,
                                            GvisorPlatform platform) {
  return std::make_unique<GvisorLauncher>(options, std::move(runsc), platform);
}

}  // namespace tollbox::executor
