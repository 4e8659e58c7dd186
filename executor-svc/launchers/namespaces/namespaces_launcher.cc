#include "executor-svc/launchers/namespaces/namespaces_launcher.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "executor-svc/launchers/namespaces/seccomp_filter.h"

namespace tollbox::executor {
namespace {

class NamespacesLauncher final : public BubblewrapLauncher {
 public:
  explicit NamespacesLauncher(const LauncherOptions& options) : BubblewrapLauncher(options) {}

  std::string_view name() const override { return kNamespaces; }

 private:
  absl::StatusOr<Recipe> RecipeFor(const SandboxSpec& spec, const std::filesystem::path& init,
                                   std::vector<std::string> init_command) const override {
    if (!filter_.ok()) return filter_.status();
    std::vector<std::string> arguments = Mounts(spec, init);
    arguments.insert(arguments.end(), {"--seccomp", absl::StrCat(kDataDescriptor)});
    arguments.insert(arguments.end(), init_command.begin(), init_command.end());
    return Recipe{.arguments = std::move(arguments),
                  .mounted = {init, spec.image.root},
                  .data = *filter_,
                  // The one more is the init.
                  .resources = {spec.resources.memory_bytes, spec.resources.tasks + 1}};
  }

  // All that a job can see.
  std::vector<std::string> Mounts(const SandboxSpec& spec,
                                  const std::filesystem::path& init) const {
    std::vector<std::string> all;
    const auto add = [&](std::initializer_list<std::string> more) { all.insert(all.end(), more); };

    add({"--ro-bind", spec.image.root, "/", "--ro-bind", init, "/init", "--dev", "/dev"});
    for (const char* folder : guest::kScratchFolders) {
      if (const auto source = OnDisk(spec, folder)) {
        add({"--bind", *source, folder});
      } else {
        add({"--size", absl::StrCat(spec.disk_bytes), "--tmpfs", folder});
      }
    }
    add({"--remount-ro", "/dev"});

    // A namespace's owner may write some settings without any capability. What /proc/sys shows
    // depends on who reads it, so the job still sees its own.
    add({"--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"});
    for (const char* file : {"/proc/cmdline", "/proc/keys"}) {
      if (access(file, F_OK) == 0) add({"--ro-bind", "/dev/null", file});
    }
    return all;
  }

  const absl::StatusOr<std::string> filter_ = CompileSeccompFilter();
};

}  // namespace

std::unique_ptr<Launcher> NewNamespacesLauncher(const LauncherOptions& options) {
  return std::make_unique<NamespacesLauncher>(options);
}

}  // namespace tollbox::executor
