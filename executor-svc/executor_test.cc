// Capacity, reservations, cancellation and health, with real sandboxes.
#include <csignal>

#include "executor-svc/launchers/bubblewrap/cures.h"
#include "executor-svc/testing/sandbox_fixture.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using test::FailsWith;
using test::Must;

class Scheduling : public SandboxFixture {
 protected:
  absl::StatusOr<std::string> Reserve(job::v1::Job job, absl::Duration ttl = absl::Hours(1)) {
    const auto reserved = SyncWait(executor_->Reserve(RequestFor(std::move(job)), ttl));
    if (!reserved.ok()) return reserved.status();
    return reserved->reservation_id();
  }
  absl::StatusOr<Outcome> RunWithoutWaiting(job::v1::Job job, std::string reservation = "") {
    return SyncWait(
        executor_->Run(RequestFor(std::move(job), absl::ZeroDuration()), std::move(reservation)));
  }
};
FOR_LAUNCHERS(Scheduling, LauncherKind::kNamespaces, LauncherKind::kNamespacesWithoutCgroups);

TEST_P(Scheduling, ABurstQueuesAndEachGetsItsOwnResult) {
  std::vector<std::future<absl::StatusOr<Outcome>>> results;
  for (int i = 0; i < 64; ++i) {
    results.push_back(std::async([this, i] { return TryRun(Shell(absl::StrCat("printf ", i))); }));
  }
  for (int i = 0; i < 64; ++i) EXPECT_EQ(Must(results[i].get()).standard_output(), absl::StrCat(i));
  EXPECT_EQ(metrics_.jobs[JobResult::kFinished].Value(), 64);
}

TEST_P(Scheduling, AFullQueueRefusesAndCancellingMakesRoom) {
  Restart({.slots = 1, .queue = 1});
  const Sleeper sleeper;
  Pending running = Start(Shell(sleeper.command()));
  sleeper.Await();
  Pending abandoned = Start(Shell("true"));
  EXPECT_THAT(TryRun(Shell("true")), FailsWith(StatusCode::kResourceExhausted, "busy"));
  EXPECT_EQ(metrics_.jobs[JobResult::kOverloaded].Value(), 1);

  abandoned.stop.request_stop();
  EXPECT_THAT(abandoned.result.get(), FailsWith(StatusCode::kCancelled, ""));
  Pending next = Start(Shell("echo next"));
  running.stop.request_stop();
  EXPECT_THAT(running.result.get(), FailsWith(StatusCode::kCancelled, ""));
  EXPECT_THAT(sleeper.Find(), testing::IsEmpty());
  EXPECT_EQ(Must(next.result.get()).standard_output(), "next\n");
}

TEST_P(Scheduling, AReservationKeepsItsSlotForItsJob) {
  Restart({.slots = 1, .queue = 1});
  job::v1::Job job = Shell("cat input");
  AddFile(job, "input", "staged");
  const std::string id = Must(Reserve(job));
  EXPECT_THAT(RunWithoutWaiting(job), FailsWith(StatusCode::kResourceExhausted, ""));
  EXPECT_EQ(Must(RunWithoutWaiting(job, id)).standard_output(), "staged");
  EXPECT_EQ(metrics_.reservations.Value(), 0);
  // Once it is gone, the job takes a slot like any other.
  EXPECT_EQ(Must(RunWithoutWaiting(job, id)).standard_output(), "staged");
}

TEST_P(Scheduling, AReservationEndsWhenCancelledLapsedOrMisused) {
  Restart({.slots = 1, .queue = 1});
  executor_->CancelReservation("unknown");
  executor_->CancelReservation(Must(Reserve(Shell("true"))));
  ASSERT_OK(Reserve(Shell("true"), absl::Milliseconds(10)));
  const std::string id = Must(Reserve(Shell("echo reserved")));
  EXPECT_EQ(Must(SyncWait(executor_->Run(RequestFor(Shell("echo other")), id))).standard_output(),
            "other\n");
  EXPECT_EQ(metrics_.reservations.Value(), 0);
}

TEST_P(Scheduling, AListenerHearsWholeCharactersWhileTheJobRuns) {
  const Sleeper sleeper;
  JobRequest order =
      RequestFor(Shell(R"(printf 'a\xe2\x82'; )" + sleeper.command() + R"(; printf '\xac')"));
  std::vector<std::string> heard;
  std::atomic<bool> has_output = false;
  order.listener = [&](std::string_view out, std::string_view) {
    if (heard.empty() || !out.empty()) heard.emplace_back(out);
    has_output = heard.size() > 1;
    return Sleep(absl::ZeroDuration());
  };
  const std::string id = Must(Reserve(order.job));
  auto outcome = std::async([&] { return SyncWait(executor_->Run(order, id)); });
  EXPECT_TRUE(Eventually([&] { return has_output.load(); }));
  kill(sleeper.Await(), SIGKILL);
  EXPECT_EQ(Must(outcome.get()).standard_output(), "a€");
  EXPECT_THAT(heard, testing::ElementsAre("", "a", "€"));
  EXPECT_EQ(metrics_.reservations.Value(), 0);
}

TEST_P(Scheduling, AJobThatCannotStartIsRefusedWhenItIsReserved) {
  job::v1::Job job = Shell("true");
  job.mutable_command()->set_working_directory("/no/such");
  EXPECT_THAT(Reserve(job), FailsWith(StatusCode::kInvalidArgument, "working directory"));
}

TEST_P(Scheduling, ToolsNeedNoSlot) {
  Restart({.slots = 1, .queue = 0});
  const std::string id = Must(Reserve(Shell("true")));
  job::v1::Job tool;
  tool.set_operation("hash_generate");
  tool.mutable_tool()->set_arguments_json(R"({"input": ""})");
  EXPECT_OK(Reserve(tool));
  EXPECT_OK(RunWithoutWaiting(tool));
  executor_->CancelReservation(id);
}

TEST_P(Scheduling, AFaultFailsTheHealthCheckUntilItIsCured) {
  const test::TemporaryFolder libexec;
  const fs::path init = libexec.path() / "tollbox-init";
  fs::create_symlink(BuildFolder() / "libexec/bwrap", libexec.path() / "bwrap");
  UseLibexec(libexec.path());
  EXPECT_THAT(executor_->CheckHealth(),
              FailsWith(StatusCode::kUnavailable, "tollbox-init is missing"));
  fs::copy(BuildFolder() / "libexec/tollbox-init", init);
  ASSERT_OK(executor_->CheckHealth());

  fs::permissions(init, fs::perms::owner_read);
  EXPECT_THAT(TryRun(Shell("true")), FailsWith(StatusCode::kUnavailable, "Permission denied"));
  EXPECT_EQ(metrics_.jobs[JobResult::kFault].Value(), 1);
  EXPECT_THAT(executor_->CheckHealth(), FailsWith(StatusCode::kUnavailable, "chmod"));
  fs::permissions(init, fs::perms{0755});
  EXPECT_OK(executor_->CheckHealth());
}

TEST_P(Scheduling, AJobThatRequiresGvisorNeverFallsBack) {
  job::v1::Job job = Shell("true");
  job.mutable_command()->set_require_gvisor(true);
  EXPECT_THAT(TryRun(job), FailsWith(StatusCode::kUnavailable, "gvisor"));
  EXPECT_THAT(Reserve(job), FailsWith(StatusCode::kUnavailable, "gvisor"));
}

TEST_P(Scheduling, EachKeyAndPayerHasAShareOfItsOwn) {
  Restart({.slots = 4, .slots_per_caller = 1});
  std::vector<std::string> ids;
  const auto admitted = [&](const std::string& key, const std::string& payer) {
    JobRequest order = RequestFor(Shell("true"));
    order.caller.set_key_id(key);
    order.caller.set_payer(payer);
    const auto reserved = SyncWait(executor_->Reserve(std::move(order), absl::Hours(1)));
    if (reserved.ok()) ids.push_back(reserved->reservation_id());
    return reserved.ok();
  };
  EXPECT_TRUE(admitted("", "0xa"));
  EXPECT_FALSE(admitted("", "0xa"));
  EXPECT_TRUE(admitted("", "0xb"));
  EXPECT_TRUE(admitted("key", "0xa"));
  EXPECT_FALSE(admitted("key", "0xc"));
  for (const std::string& id : ids) executor_->CancelReservation(id);
}

TEST(Cures, NameWhatToChange) {
  for (const char* complaint :
       {"bwrap: No permissions to create a new namespace, likely because the kernel does not allow",
        "bwrap: setting up uid map: Permission denied",
        "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"}) {
    EXPECT_THAT(bubblewrap::CureFor(complaint), testing::HasSubstr("user namespaces")) << complaint;
  }
  EXPECT_THAT(
      bubblewrap::CureFor("bwrap: Can't mount proc on /newroot/proc: Operation not permitted"),
      testing::HasSubstr("systempaths"));
}

TEST(Images, AMissingOrDamagedOneNamesTheCure) {
  const test::TemporaryFolder folder;
  const auto names_the_cure = FailsWith(StatusCode::kFailedPrecondition, "run scripts/build");
  EXPECT_THAT(Images::Open({.prefix = folder.path()}), names_the_cure);
  fs::create_directories(folder.path() / "share/images/default/root");
  folder.Write("share/images/default/digest", "sha256:short\n");
  EXPECT_THAT(Images::Open({.prefix = folder.path()}), names_the_cure);
}

}  // namespace
}  // namespace tollbox::executor
