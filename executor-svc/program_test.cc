// The tollbox-executor program itself, over gRPC.
#include <fcntl.h>

#include <csignal>
#include <exception>
#include <future>
#include <iostream>
#include <ranges>

#include "common/files/files.h"
#include "common/process/child.h"
#include "common/rpc/client/client.h"
#include "common/testing/support.h"
#include "executor-svc/launchers/cgroups/tree.h"
#include "executor-svc/testing/jobs.h"
#include "tollbox/executor/v1/executor.pb.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;
using test::Must;
using testing::HasSubstr;
using testing::IsEmpty;

class Program {
 public:
  explicit Program(const std::string& settings = "require_cgroups: false",
                   std::optional<process::Unprivileged> user = std::nullopt,
                   std::vector<int> cgroups = {}) {
    const fs::path config = folder_.Write(
        "config.yaml",
        absl::StrCat("executor: {listen: '", address_, "', ", settings, "}\npayments: off"));
    const UniqueFd log(open(folder_.Write("log", "").c_str(), O_WRONLY | O_CLOEXEC));
    if (user) {
      fs::permissions(folder_.path(), fs::perms::all);
      fs::permissions(config, fs::perms{0644});
      user->reachable.push_back(folder_.path());
    }
    child_ = Must(
        process::Child::Start({.argv = {BuildFolder() / "bin/tollbox-executor", "--config", config},
                               // AddressSanitizer would otherwise hold on to freed memory.
                               .environment = {"ASAN_OPTIONS=quarantine_size_mb=0"},
                               .descriptors = {{STDERR_FILENO, log.get()}},
                               .parent_death_signal = SIGKILL,
                               .cgroups = std::move(cgroups),
                               .unprivileged = std::move(user)}));
    EXPECT_TRUE(Eventually([&] {
      return child_->WaitFor(absl::ZeroDuration()) || SyncWait(client_.CheckHealth(kPatience)).ok();
    }));
  }
  ~Program() {
    const int code = Stop(SIGTERM);
    if (std::uncaught_exceptions() > 0 || testing::Test::HasFailure()) {
      std::cerr << "The executor exited with " << code << " and logged:\n" << Log();
    }
  }

  int Stop(int signal) {
    child_->Signal(signal);
    return child_->Wait().code;
  }

  template <typename Response>
  absl::StatusOr<Response> Call(const google::protobuf::Message& request,
                                absl::Duration timeout = kPatience) const {
    return SyncWait(client_.Call<Response>(request, timeout));
  }

  absl::StatusOr<job::v1::Outcome> Run(const std::string& script,
                                       absl::Duration timeout = kPatience) const {
    return Run(Shell(script), timeout);
  }

  absl::StatusOr<job::v1::Outcome> Run(const job::v1::Job& job,
                                       absl::Duration timeout = kPatience) const {
    v1::RunJobRequest request;
    request.set_job_id("job-1");
    *request.mutable_job() = job;
    request.mutable_job()->mutable_limits()->mutable_wall_time()->set_seconds(300);
    request.mutable_job()->mutable_limits()->set_output_bytes(128 << 20);
    request.mutable_queue_timeout()->set_seconds(60);
    ABSL_ASSIGN_OR_RETURN(const auto response, Call<v1::RunJobResponse>(request, timeout));
    return response.outcome();
  }

  int64_t PeakMemoryBytes() const {
    const std::string status = Must(files::Read(absl::StrCat("/proc/", child_->pid(), "/status")));
    return std::stoll(status.substr(status.find("VmHWM:") + 6)) << 10;
  }

  std::string Log() const { return Must(files::Read(folder_.path() / "log")); }

 private:
  test::TemporaryFolder folder_;
  const std::string address_ = "unix:" + (folder_.path() / "socket").string();
  rpc::Client client_{address_};
  std::optional<process::Child> child_;
};

// The executor's folders above the cgroup of one of a job's processes.
std::vector<fs::path> TreeOf(pid_t pid) {
  const std::optional<cgroups::Layout> group =
      cgroups::FindOwnGroup(Must(files::Read(absl::StrCat("/proc/", pid, "/cgroup"))),
                            Must(files::Read("/proc/self/mountinfo")));
  std::vector<fs::path> tree;
  for (const fs::path& folder : group ? group->Folders() : std::set<fs::path>()) {
    if (folder.native().contains("tollbox-sandboxes-")) tree.push_back(folder.parent_path());
  }
  return tree;
}

TEST(Program, RunsJobsAndLogsTheirIdsButNotTheirText) {
  Program program;
  EXPECT_EQ(Must(program.Run("echo private")).standard_output(), "private\n");
  EXPECT_EQ(program.Stop(SIGTERM), 0);
  EXPECT_THAT(program.Log(), HasSubstr(R"("job_id":"job-1")"));
  EXPECT_THAT(program.Log(), testing::Not(HasSubstr("private")));
}

TEST(Program, MemoryStaysFlatUnderEndlessOutput) {
  const Program program;
  ASSERT_OK(program.Run("yes | head -c 2M"));
  const int64_t before = program.PeakMemoryBytes();
  EXPECT_EQ(Must(program.Run("yes")).limit_exceeded(), job::v1::LIMIT_OUTPUT);
  EXPECT_LT(program.PeakMemoryBytes() - before, 32 << 20);
}

TEST(Program, ReservesAndCancels) {
  const Program program("require_cgroups: false, slots: 1, queue: 0");
  v1::ReserveSandboxRequest reserve;
  *reserve.mutable_job() = Shell("true");
  reserve.mutable_ttl()->set_seconds(600);
  v1::CancelReservationRequest cancel;
  cancel.set_reservation_id(
      Must(program.Call<v1::ReserveSandboxResponse>(reserve)).reservation_id());
  EXPECT_THAT(program.Run("true"), test::FailsWith(absl::StatusCode::kResourceExhausted, "busy"));
  ASSERT_OK(program.Call<v1::CancelReservationResponse>(cancel));
  EXPECT_TRUE(Eventually([&] { return program.Run("true").ok(); }));
}

TEST(Program, KillsAJobWhoseCallerIsGone) {
  const Program program("require_cgroups: false, slots: 1");
  const Sleeper sleeper;
  EXPECT_THAT(program.Run(sleeper.command(), absl::Milliseconds(500)),
              test::FailsWith(absl::StatusCode::kDeadlineExceeded, ""));
  EXPECT_OK(program.Run("true"));
  EXPECT_THAT(sleeper.Find(), IsEmpty());
}

TEST(Program, SandboxesDieWithItAndTheNextSweepsOnlyWhatItLeft) {
  // First, since under v2 we must step aside in our group before the executors can use it.
  const bool has_cgroups = cgroups::Tree::Create().ok();
  Program doomed, neighbour;
  const Sleeper lost, kept;
  auto lost_call = std::async([&] { return doomed.Run("setsid -w " + lost.command()); });
  auto kept_call = std::async([&] { return neighbour.Run(kept.command() + "; echo survived"); });
  const std::vector<fs::path> lost_tree = TreeOf(lost.Await()), kept_tree = TreeOf(kept.Await());
  EXPECT_EQ(lost_tree.empty(), !has_cgroups);

  doomed.Stop(SIGKILL);
  EXPECT_FALSE(lost_call.get().ok());
  EXPECT_TRUE(Eventually([&] { return lost.Find().empty(); }));

  const Program next;
  for (const fs::path& folder : lost_tree) {
    EXPECT_TRUE(Eventually([&] { return !fs::exists(folder); })) << folder;
  }
  kill(kept.Await(), SIGKILL);
  EXPECT_EQ(Must(kept_call.get()).standard_output(), "survived\n");
  EXPECT_EQ(neighbour.Stop(SIGTERM), 0);
  for (const fs::path& folder : kept_tree) EXPECT_FALSE(fs::exists(folder)) << folder;
}

TEST(Program, AForkedSandboxDiesWithItToo) {
  Program doomed;
  const Sleeper lost;
  job::v1::Job job = Code(job::v1::RUNTIME_PYTHON_ROUTE, "random._os.system(input_data)");
  job.mutable_command()->set_standard_input('"' + lost.command() + '"');
  job::v1::Job quick = job;
  quick.mutable_command()->set_standard_input(R"("true")");
  ASSERT_EQ(Must(doomed.Run(quick)).isolation().launcher(), "zygote");
  auto call = std::async([&] { return doomed.Run(job); });
  lost.Await();

  doomed.Stop(SIGKILL);

  EXPECT_FALSE(call.get().ok());
  EXPECT_TRUE(Eventually([&] { return lost.Find().empty(); }));
  // It sweeps the cgroups.
  const Program next;
}

TEST(Program, WithoutCgroupsRefusesOrSaysSoLoudly) {
  if (!process::IsRoot() && cgroups::Tree::Create().ok()) GTEST_SKIP() << "This user has cgroups.";
  const fs::path environment = fs::canonical(BuildFolder() / "libexec/bwrap") / "../..";
  const process::Unprivileged nobody = {.reachable = {BuildFolder(), environment.lexically_normal(),
                                                      BuildFolder() / "share/images/default",
                                                      BuildFolder() / "libexec/runsc"}};
  Program strict("slots: 1", nobody);
  EXPECT_EQ(strict.Stop(SIGTERM), 78);
  EXPECT_THAT(strict.Log(),
              testing::AllOf(HasSubstr("Delegate=yes"), HasSubstr("require_cgroups")));

  const Program lenient("require_cgroups: false", nobody);
  EXPECT_THAT(lenient.Log(), HasSubstr("RUNNING WITHOUT CGROUPS"));
  EXPECT_EQ(Must(lenient.Run("echo hi")).standard_output(), "hi\n");
}

TEST(Program, KeepsItsSandboxesWithinItsContainersLimit) {
  const absl::StatusOr<std::unique_ptr<cgroups::Tree>> tree = cgroups::Tree::Create();
  if (!tree.ok()) GTEST_SKIP() << tree.status().message();
  const auto container = Must((*tree)->NewGroup({.memory_bytes = 1536 << 20, .tasks = 2048}));
  const std::vector<UniqueFd> memberships = Must(container->OpenMembershipFiles());
  const Program program(
      "slots: 4", std::nullopt,
      memberships | std::views::transform(&UniqueFd::get) | std::ranges::to<std::vector>());
  const Sleeper sleeper;
  auto call = std::async([&] { return program.Run(sleeper.command()); });
  const pid_t sleep = sleeper.Await();
  const cgroups::Layout sandbox =
      cgroups::FindOwnGroup(Must(files::Read(absl::StrCat("/proc/", sleep, "/cgroup"))),
                            Must(files::Read("/proc/self/mountinfo")))
          .value();
  EXPECT_EQ(cgroups::EffectiveMemoryLimit(
                {.version = sandbox.version, .memory = sandbox.memory.parent_path()}),
            1 << 30);

  // Three slots are free, and there is no memory for a second job.
  v1::RunJobRequest second;
  *second.mutable_job() = Shell("true");
  EXPECT_THAT(program.Call<v1::RunJobResponse>(second),
              test::FailsWith(absl::StatusCode::kResourceExhausted, "busy"));
  second.mutable_job()->mutable_limits()->set_memory_bytes(1 << 30);
  EXPECT_THAT(program.Call<v1::RunJobResponse>(second),
              test::FailsWith(absl::StatusCode::kInvalidArgument, "executor.memory_mib"));
  kill(sleep, SIGKILL);
  EXPECT_OK(call.get());
  EXPECT_OK(program.Run("true"));
}

TEST(Program, RefusesToMakeSandboxesRoot) {
  Program program("sandbox_uid: 0");
  EXPECT_EQ(program.Stop(SIGTERM), 78);
  EXPECT_THAT(program.Log(), HasSubstr("sandbox_uid"));
}

}  // namespace
}  // namespace tollbox::executor
