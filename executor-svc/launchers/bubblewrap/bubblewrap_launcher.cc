#include "executor-svc/launchers/bubblewrap/bubblewrap_launcher.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "common/files/files.h"
#include "common/process/child.h"
#include "executor-svc/launchers/bubblewrap/cures.h"
#include "executor-svc/launchers/bubblewrap/disk.h"
#include "executor-svc/launchers/bubblewrap/process_watch.h"
#include "executor-svc/launchers/init_process.h"
#include "libs/json/json.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;

// A boot that fails ends by itself, so this is only for one that hangs, on however slow a machine.
constexpr absl::Duration kBootTimeout = absl::Minutes(5);
constexpr absl::Duration kExitTimeout = absl::Seconds(10);
// Where bubblewrap reports the id of the first process.
constexpr int kInfoDescriptor = 5;

absl::StatusOr<UniqueFd> MemoryFile(std::string_view content = "") {
  UniqueFd file(memfd_create("tollbox", MFD_CLOEXEC));
  if (!file.valid() ||
      pwrite(file.get(), content.data(), content.size(), 0) != std::ssize(content)) {
    return absl::ErrnoToStatus(errno, "cannot make a file in memory");
  }
  return file;
}

std::string ReadStart(const UniqueFd& file) {
  std::string text(1024, '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
  return std::string(absl::StripAsciiWhitespace(text));
}

// The folder in /proc of the oldest process with that argv[0], in the pid namespace of `first`.
absl::StatusOr<UniqueFd> OpenProcess(pid_t first, std::string_view name) {
  std::error_code error;
  for (fs::directory_iterator entry(absl::StrCat("/proc/", first, "/root/proc"), error), end;
       entry != end; entry.increment(error)) {
    if (!absl::ascii_isdigit(entry->path().filename().native()[0])) continue;
    const std::string arguments = files::Read(entry->path() / "cmdline").value_or("");
    if (arguments.substr(0, arguments.find('\0')) != name) continue;
    UniqueFd folder(open(entry->path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder.valid()) return folder;
  }
  return absl::NotFoundError(absl::StrCat("it has no process ", name));
}

class BubblewrapSandbox final : public Sandbox {
 public:
  BubblewrapSandbox(std::unique_ptr<Meter> meter, process::Child bwrap, UniqueFd socket)
      : meter_(std::move(meter)), bwrap_(std::move(bwrap)), channel_(std::move(socket)) {}

  ~BubblewrapSandbox() override { Destroy(); }

  void Kill() override { KillInit(init_process_); }

  bool Destroy() override {
    const UniqueFd init = std::move(init_process_);
    if (!init.valid()) return false;
    const bool ended = EndInit(init) && bwrap_.WaitFor(kExitTimeout);
    // If bwrap was killed first, and we adopt orphans as a container's first process does, the init
    // has become our child.
    constexpr int kByPidfd = 3;
    syscall(SYS_waitid, kByPidfd, init.get(), nullptr, WEXITED | WNOHANG, nullptr);
    return (!meter_ || meter_->Remove()) && ended;
  }

  // `info` and `errors` are the files that bwrap writes.
  absl::Status AwaitInit(const UniqueFd& info, const UniqueFd& errors,
                         const BubblewrapLauncher::Recipe& recipe) {
    const std::optional<guest::Frame> first = channel_.Receive(kBootTimeout).value_or(std::nullopt);
    if (!first || first->type != guest::Type::kReady) {
      const std::optional<process::Exit> exit = bwrap_.WaitFor(absl::Seconds(1));
      return absl::UnavailableError(absl::StrCat(
          "bubblewrap gave ", exit ? exit->ToString() : "no answer", ": ", ReadStart(errors)));
    }
    const json::Value report = json::Parse(ReadStart(info)).value_or(nullptr);
    const auto pid = static_cast<pid_t>(report["child-pid"].AsInteger().value_or(0));
    init_process_ = UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    if (!init_process_.valid()) return absl::ErrnoToStatus(errno, "cannot find the init");
    if (!recipe.kernel_process.empty()) {
      ABSL_ASSIGN_OR_RETURN(UniqueFd kernel, OpenProcess(pid, recipe.kernel_process));
      channel_.AllowFreezing(std::move(kernel));
    }
    if (!meter_) {
      ABSL_ASSIGN_OR_RETURN(meter_, ProcessWatch::Open(pid, recipe.resources, recipe.memory_file));
    }
    return absl::OkStatus();
  }

  Channel& init() override { return channel_; }
  absl::StatusOr<Usage> Measure() override { return meter_->Measure(); }
  std::vector<pollfd> Alarms() const override { return meter_->Alarms(); }

 private:
  // First, so that a cgroup is removed last.
  std::unique_ptr<Meter> meter_;
  process::Child bwrap_;
  UniqueFd init_process_;
  Channel channel_;
};

std::vector<std::string> InitCommand(const SandboxSpec& spec) {
  std::vector<std::string> argv = InitArguments(spec);
  argv.insert(argv.begin(), guest::kInitProgram);
  return argv;
}

process::Command CommandFor(const fs::path& bwrap, const BubblewrapLauncher::Recipe& recipe,
                            uid_t uid) {
  // Not --unshare-all, which goes on without a namespace that it cannot have.
  std::vector<std::string> argv = {
      bwrap,           "--unshare-user", "--unshare-pid",   "--unshare-net",
      "--unshare-ipc", "--unshare-uts",  "--unshare-cgroup"};
  argv.insert(argv.end(), {"--uid", "1000", "--gid", "1000", "--hostname", "sandbox"});
  argv.insert(argv.end(), {"--cap-drop", "ALL", "--as-pid-1", "--die-with-parent"});
  argv.insert(argv.end(), {"--new-session", "--clearenv", "--chdir", "/"});
  argv.insert(argv.end(), {"--info-fd", absl::StrCat(kInfoDescriptor)});
  argv.insert(argv.end(), recipe.arguments.begin(), recipe.arguments.end());

  process::Unprivileged user = {.uid = uid, .gid = uid, .reachable = recipe.mounted};
  user.reachable.push_back(bwrap);
  const fs::path libraries = bwrap.parent_path().parent_path() / "lib";
  if (std::error_code error; fs::exists(libraries, error)) user.reachable.push_back(libraries);
  return {.argv = std::move(argv),
          .working_directory = "/",
          .own_session = true,
          .parent_death_signal = SIGKILL,
          .unprivileged = std::move(user)};
}

absl::StatusOr<fs::path> FindProgram(const fs::path& path) {
  std::error_code error;
  fs::path found = fs::canonical(path, error);
  if (!error) return found;
  return absl::NotFoundError(path.string() + " is missing: run scripts/build");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Sandbox>> BubblewrapLauncher::Launch(const SandboxSpec& spec) {
  absl::StatusOr<std::unique_ptr<Sandbox>> sandbox = Boot(spec);
  if (sandbox.ok() || (spec.on_disk && absl::IsResourceExhausted(sandbox.status()))) return sandbox;
  const std::string_view cause = sandbox.status().message();
  const std::string message =
      absl::StrCat("A sandbox did not start: ", cause, ". ", bubblewrap::CureFor(cause));
  return absl::UnavailableError(absl::StripAsciiWhitespace(message));
}

std::optional<fs::path> BubblewrapLauncher::OnDisk(const SandboxSpec& spec,
                                                   const char* folder) const {
  if (!spec.on_disk || !std::ranges::contains(guest::kFileFolders, std::string_view(folder)))
    return std::nullopt;
  return options_.disk_folder / FolderOnDisk(folder);
}

absl::StatusOr<std::unique_ptr<Sandbox>> BubblewrapLauncher::Boot(const SandboxSpec& spec) {
  ABSL_ASSIGN_OR_RETURN(const fs::path bwrap_path, FindProgram(options_.libexec / "bwrap"));
  ABSL_ASSIGN_OR_RETURN(const fs::path init, FindProgram(options_.libexec / "tollbox-init"));
  ABSL_ASSIGN_OR_RETURN(const Recipe recipe, RecipeFor(spec, init, InitCommand(spec)));
  std::unique_ptr<cgroups::Group> group;
  std::vector<UniqueFd> memberships;
  if (options_.cgroups != nullptr) {
    // The one more is bwrap.
    ABSL_ASSIGN_OR_RETURN(
        group, options_.cgroups->NewGroup({recipe.resources.memory_bytes,
                                           recipe.resources.tasks + 1, spec.resources.yields}));
    ABSL_ASSIGN_OR_RETURN(memberships, group->OpenMembershipFiles());
  }
  ABSL_ASSIGN_OR_RETURN(const UniqueFd data, MemoryFile(recipe.data));
  ABSL_ASSIGN_OR_RETURN(const UniqueFd info, MemoryFile());
  ABSL_ASSIGN_OR_RETURN(const UniqueFd errors, MemoryFile());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a socket");
  }
  UniqueFd ours(ends[0]), theirs(ends[1]);

  process::Command command = CommandFor(bwrap_path, recipe, options_.uid);
  command.descriptors = {{STDERR_FILENO, errors.get()},
                         {guest::kControlDescriptor, theirs.get()},
                         {kDataDescriptor, data.get()},
                         {kInfoDescriptor, info.get()}};
  UniqueFd disk;
  if (spec.on_disk) {
    ABSL_ASSIGN_OR_RETURN(disk, MakeDisk(options_.disk_folder, spec.disk_bytes, options_.uid));
    command.unprivileged->mounts[options_.disk_folder] = disk.get();
    command.unprivileged->reachable.push_back(options_.disk_folder);
  }
  if (spec.proxy_socket) command.descriptors[guest::kProxyDescriptor] = *spec.proxy_socket;
  for (const UniqueFd& file : memberships) command.cgroups.push_back(file.get());
  ABSL_ASSIGN_OR_RETURN(process::Child bwrap,
                        SyncWait(starters_.Run([&] { return process::Child::Start(command); })));
  theirs = UniqueFd();

  auto sandbox =
      std::make_unique<BubblewrapSandbox>(std::move(group), std::move(bwrap), std::move(ours));
  ABSL_RETURN_IF_ERROR(sandbox->AwaitInit(info, errors, recipe));
  return sandbox;
}

}  // namespace tollbox::executor
