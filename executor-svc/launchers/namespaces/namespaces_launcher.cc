#include "executor-svc/launchers/namespaces/namespaces_launcher.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>

#include "common/async/worker_pool.h"
#include "common/process/child.h"
#include "executor-svc/launchers/namespaces/bubblewrap.h"
#include "executor-svc/launchers/namespaces/process_watch.h"
#include "executor-svc/launchers/namespaces/seccomp_filter.h"
#include "libs/json/json.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kBootTimeout = absl::Seconds(20);
constexpr absl::Duration kExitTimeout = absl::Seconds(10);
constexpr int kStarterThreads = 4;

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

class NamespacesSandbox final : public Sandbox {
 public:
  NamespacesSandbox(std::unique_ptr<Meter> meter, process::Child bwrap, UniqueFd socket)
      : meter_(std::move(meter)), bwrap_(std::move(bwrap)), channel_(std::move(socket)) {}

  ~NamespacesSandbox() override { Destroy(); }

  // The kernel lets an init be reaped only when its namespace is empty, and bwrap then exits.
  bool Destroy() override {
    if (!init_process_.valid()) return false;
    syscall(SYS_pidfd_send_signal, init_process_.get(), SIGKILL, nullptr, 0);
    init_process_ = UniqueFd();
    const bool ended = bwrap_.WaitFor(kExitTimeout).has_value();
    return (!meter_ || meter_->Remove()) && ended;
  }

  // `info` and `errors` are the files that bwrap writes.
  absl::Status AwaitInit(const UniqueFd& info, const UniqueFd& errors, const Resources& limits) {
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
    if (!meter_) {
      // The one more is the init.
      ABSL_ASSIGN_OR_RETURN(meter_,
                            ProcessWatch::Open(pid, {limits.memory_bytes, limits.tasks + 1}));
    }
    return absl::OkStatus();
  }

  Channel& init() override { return channel_; }
  absl::StatusOr<Usage> Measure() override { return meter_->Measure(); }

 private:
  // First, so that a cgroup is removed last.
  std::unique_ptr<Meter> meter_;
  process::Child bwrap_;
  UniqueFd init_process_;
  Channel channel_;
};

class NamespacesLauncher final : public Launcher {
 public:
  NamespacesLauncher(NamespacesOptions options, fs::path bwrap, fs::path init, std::string filter)
      : options_(std::move(options)),
        bwrap_(std::move(bwrap)),
        init_(std::move(init)),
        filter_(std::move(filter)) {}

  std::string_view name() const override { return "namespaces"; }

  absl::StatusOr<std::unique_ptr<Sandbox>> Launch(const SandboxSpec& spec) override {
    absl::StatusOr<std::unique_ptr<Sandbox>> sandbox = Boot(spec);
    if (sandbox.ok()) return sandbox;
    const std::string_view cause = sandbox.status().message();
    std::string message =
        absl::StrCat("A sandbox did not start: ", cause, ". ", bubblewrap::CureFor(cause));
    return absl::UnavailableError(absl::StripAsciiWhitespace(message));
  }

 private:
  absl::StatusOr<std::unique_ptr<Sandbox>> Boot(const SandboxSpec& spec) {
    std::unique_ptr<cgroups::Group> group;
    std::vector<UniqueFd> memberships;
    if (options_.cgroups != nullptr) {
      // The two more are bwrap and the init.
      ABSL_ASSIGN_OR_RETURN(group, options_.cgroups->NewGroup(
                                       {spec.resources.memory_bytes, spec.resources.tasks + 2}));
      ABSL_ASSIGN_OR_RETURN(memberships, group->OpenMembershipFiles());
    }
    ABSL_ASSIGN_OR_RETURN(const UniqueFd filter, MemoryFile(filter_));
    ABSL_ASSIGN_OR_RETURN(const UniqueFd info, MemoryFile());
    ABSL_ASSIGN_OR_RETURN(const UniqueFd errors, MemoryFile());
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
      return absl::ErrnoToStatus(errno, "cannot make a socket");
    }
    UniqueFd ours(ends[0]), theirs(ends[1]);

    process::Command command = CommandFor(spec);
    command.descriptors = {{STDERR_FILENO, errors.get()},
                           {guest::kControlDescriptor, theirs.get()},
                           {bubblewrap::kFilterDescriptor, filter.get()},
                           {bubblewrap::kInfoDescriptor, info.get()}};
    for (const UniqueFd& file : memberships) command.cgroups.push_back(file.get());
    ABSL_ASSIGN_OR_RETURN(process::Child bwrap,
                          SyncWait(starters_.Run([&] { return process::Child::Start(command); })));
    theirs = UniqueFd();

    auto sandbox =
        std::make_unique<NamespacesSandbox>(std::move(group), std::move(bwrap), std::move(ours));
    ABSL_RETURN_IF_ERROR(sandbox->AwaitInit(info, errors, spec.resources));
    return sandbox;
  }

  process::Command CommandFor(const SandboxSpec& spec) const {
    process::Unprivileged user = {
        .uid = options_.uid, .gid = options_.uid, .reachable = {bwrap_, init_, spec.image.root}};
    const fs::path libraries = bwrap_.parent_path().parent_path() / "lib";
    if (std::error_code error; fs::exists(libraries, error)) user.reachable.push_back(libraries);
    return {.argv = bubblewrap::Arguments(bwrap_, init_, spec),
            .working_directory = "/",
            .own_session = true,
            .parent_death_signal = SIGKILL,
            .unprivileged = std::move(user)};
  }

  const NamespacesOptions options_;
  const fs::path bwrap_, init_;
  const std::string filter_;
  // A sandbox dies with the thread that started it, and these last as long as the launcher.
  WorkerPool starters_{kStarterThreads, SIZE_MAX};
};

absl::StatusOr<fs::path> FindProgram(const fs::path& path) {
  std::error_code error;
  fs::path found = fs::canonical(path, error);
  if (!error) return found;
  return absl::FailedPreconditionError(path.string() + " is missing: run scripts/build");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Launcher>> NewNamespacesLauncher(const NamespacesOptions& options) {
  ABSL_ASSIGN_OR_RETURN(fs::path bwrap, FindProgram(options.libexec / "bwrap"));
  ABSL_ASSIGN_OR_RETURN(fs::path init, FindProgram(options.libexec / "tollbox-init"));
  ABSL_ASSIGN_OR_RETURN(std::string filter, CompileSeccompFilter());
  return std::make_unique<NamespacesLauncher>(options, std::move(bwrap), std::move(init),
                                              std::move(filter));
}

}  // namespace tollbox::executor
