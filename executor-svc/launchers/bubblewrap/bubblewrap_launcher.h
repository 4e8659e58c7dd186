#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "common/async/worker_pool.h"
#include "executor-svc/launchers/cgroups/tree.h"
#include "executor-svc/launchers/launcher.h"

namespace tollbox::executor {

// No distribution gives this id to an account, whereas `nobody` may be running other things.
inline constexpr uid_t kDefaultSandboxUid = 65533;

struct LauncherOptions {
  // Holds bwrap and tollbox-init.
  std::filesystem::path libexec;
  // Must outlive the launcher. With none, memory is watched but has no true ceiling.
  cgroups::Tree* cgroups = nullptr;
  // The user and group that sandboxes have on the host, if the executor is root.
  uid_t uid = kDefaultSandboxUid;
  // Where disks can be made. Empty if they cannot.
  std::filesystem::path disk_folder;
};

// What the launchers share: an unprivileged process in a cgroup and seven new namespaces, which
// sees only what its recipe mounts. Killing that process ends all the rest.
class BubblewrapLauncher : public Launcher {
 public:
  // Where bubblewrap can read a recipe's data.
  static constexpr int kDataDescriptor = 4;

  struct Recipe {
    // For bubblewrap: the mounts, and then the program.
    std::vector<std::string> arguments;
    // The host's paths among them.
    std::vector<std::filesystem::path> mounted;
    std::string data;
    // What the program and all below it may use, as the host counts.
    Resources resources;
    // The file in which it keeps the job's memory, if that is not its processes' own.
    std::string_view memory_file;
    // The name of the process to stop while the sandbox is idle, if idling has a cost.
    std::string_view kernel_process;
  };

  absl::StatusOr<std::unique_ptr<Sandbox>> Launch(const SandboxSpec& spec) override;
  bool has_disks() const override { return !options_.disk_folder.empty(); }

 protected:
  explicit BubblewrapLauncher(LauncherOptions options) : options_(std::move(options)) {}

  // Where bubblewrap finds a scratch folder on the sandbox's disk. Nothing if it is in memory.
  std::optional<std::filesystem::path> OnDisk(const SandboxSpec& spec, const char* folder) const;

 private:
  // The recipe must mount `init` where `init_command` finds it.
  virtual absl::StatusOr<Recipe> RecipeFor(const SandboxSpec& spec,
                                           const std::filesystem::path& init,
                                           std::vector<std::string> init_command) const = 0;
  absl::StatusOr<std::unique_ptr<Sandbox>> Boot(const SandboxSpec& spec);

  const LauncherOptions options_;
  // A sandbox dies with the thread that started it, and these last as long as the launcher.
  WorkerPool starters_{4, SIZE_MAX};
};

}  // namespace tollbox::executor
