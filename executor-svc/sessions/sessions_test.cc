#include "executor-svc/testing/session_fixture.h"

namespace tollbox::executor {
namespace {

using namespace sandbox::v1;
using absl::StatusCode;
using test::FailsWith;
using test::Must;
using enum job::v1::Limit;

using Sessions = SessionFixture;

TEST_P(Sessions, KeepFilesAndProcessesButNotTheShell) {
  EXPECT_EQ(Do("echo kept >a; cd /tmp; export X=1; sleep 300 & exit 3").exit_code(), 3);
  EXPECT_EQ(Do("cat a; echo $PWD ${X-unset}").standard_output(), "kept\n/workspace unset\n");
  EXPECT_TRUE(ComesTo("300 "));

  job::v1::Job counting = Shell("wc -c; echo ran >>runs");
  counting.mutable_command()->set_standard_input(std::string(300'000, 'x'));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(Await(Must(Begin(counting, false, "again"))).standard_output(), "300000\n");
  }
  EXPECT_EQ(Must(Read("runs")).content(), "ran\n");
}

TEST_P(Sessions, AStopEndsAllThatTheCommandStartedAndNothingElse) {
  Do("setsid sleep 300 &");
  const std::string hydra = "(setsid sleep 301 &); setsid bash -c 'sleep 302 & exit'; echo begun; ";
  const std::string id = Must(Begin(Shell(hydra + "kill -STOP $PPID; sleep 303"), true));
  EXPECT_TRUE(ComesTo("300 301 302 303 "));
  const Outcome killed = Await(id, /*kill=*/true);
  EXPECT_EQ(killed.exit_code(), 137);
  EXPECT_EQ(killed.standard_output(), "begun\n");
  EXPECT_EQ(Sleeps(), "300 ");

  job::v1::Job slow = Shell(hydra + "sleep 303");
  slow.mutable_limits()->mutable_wall_time()->set_seconds(1);
  const Outcome timed_out = Await(Must(Begin(slow)));
  EXPECT_EQ(timed_out.exit_code(), 124);
  EXPECT_EQ(timed_out.limit_exceeded(), LIMIT_WALL_TIME);
  EXPECT_EQ(Sleeps(), "300 ");

  const std::string ended = Must(Begin(Shell(hydra), true));
  EXPECT_EQ(Await(ended).exit_code(), 0);
  EXPECT_TRUE(ComesTo("300 301 302 "));
  EXPECT_EQ(Await(ended, /*kill=*/true).exit_code(), 0);
  EXPECT_TRUE(ComesTo("300 "));
}

TEST_P(Sessions, OutputIsBoundedEvenAfterTheCommandHasEnded) {
  const Outcome flood = Do("yes");
  EXPECT_EQ(flood.limit_exceeded(), LIMIT_OUTPUT);
  EXPECT_EQ(flood.standard_output().size(), 1 << 20);

  const Outcome latest = Await(Must(Begin(Shell("seq 400000"), true)));
  EXPECT_TRUE(latest.standard_output_truncated());
  EXPECT_TRUE(latest.standard_output().ends_with("\n400000\n"));

  Do("sleep 300 & (until [ -e go ]; do read -t 0.05 <> <(:); done; yes) &");
  EXPECT_TRUE(ComesTo("300 "));
  Do("touch go");
  EXPECT_TRUE(ComesTo(""));
}

TEST_P(Sessions, AnOutcomeKeepsItsPlaceUntilItIsCollected) {
  const Stopwatch clock;
  std::vector<std::string> ids;
  for (int i = 0; i < 16; ++i) {
    // The last five are over the limit on remembered output.
    ids.push_back(Must(Begin(Shell(i < 11 ? "true" : "printf %1000000s; printf %1000000s >&2"))));
    Await(ids.back(), /*kill=*/false, /*collect=*/false);
  }
  const absl::Status one_more = Begin(Shell("true")).status();
  if (clock.Elapsed() >= absl::Seconds(10)) GTEST_SKIP() << "so slow that the first place lapsed";
  EXPECT_TRUE(absl::IsResourceExhausted(one_more)) << one_more;

  for (const std::string& id : ids) EXPECT_EQ(Await(id).exit_code(), 0);
  Do("true");
  EXPECT_FALSE(session()->HasStarted(ids[11]));
  EXPECT_TRUE(session()->HasStarted(ids[15]));
}

TEST_P(Sessions, TooManyProcessesCostOnlyTheCommandThatMadeThem) {
  Do("sleep 300 &");
  const Outcome greedy = Do("for i in {1..60}; do sleep 301 & done; wait");
  EXPECT_EQ(greedy.limit_exceeded(), LIMIT_PROCESSES);
  EXPECT_TRUE(ComesTo("300 "));
}

TEST_P(Sessions, TooMuchMemoryIsAnOutcome) {
  const Outcome hog = Do("python3 -c \"import time; a = b'x' * (400 << 20); time.sleep(20)\"");
  EXPECT_EQ(hog.limit_exceeded(), LIMIT_MEMORY);
  // In gVisor, the host's kernel sees only the whole sandbox.
  if (!gvisor()) EXPECT_FALSE(hog.sandbox_destroyed());
  if (hog.sandbox_destroyed()) {
    EXPECT_THAT(Begin(Shell("true")), FailsWith(StatusCode::kFailedPrecondition, "ended"));
  } else {
    EXPECT_EQ(Do("exit 1").limit_exceeded(), LIMIT_UNSPECIFIED);
  }
}

TEST_P(Sessions, OneKilledForMemoryThatOthersUsedIsLostByOurFault) {
  if (!cgroups_) GTEST_SKIP() << "It takes a cgroup to run out of memory safely.";
  ASSERT_OK(cgroups::LimitMemory(cgroups_->layout(), 80 << 20));
  const std::string id = Must(Begin(Shell("dd if=/dev/zero of=/dev/null bs=100M count=1")));
  const auto our_fault = FailsWith(StatusCode::kDataLoss, "within its limit");
  EXPECT_THAT(Poll(ReadRequest(id)), our_fault);
  EXPECT_EQ(Condition(), CONDITION_EVICTED);
  EXPECT_THAT(Begin(Shell("true")), our_fault);
}

TEST_P(Sessions, LeaveMemoryForAJobAndGiveTheirOwnBack) {
  const int64_t each = (gvisor() ? 128 + 48 : 128) << 20;
  Restart({.slots = 1, .sessions = 9, .memory_bytes = 3 * each, .jobs_only_bytes = each});
  EXPECT_OK(Open("one"));
  EXPECT_OK(Open("two"));
  EXPECT_THAT(Open("three"), FailsWith(StatusCode::kResourceExhausted, "memory"));
  job::v1::Job job = Shell("true");
  job.mutable_limits()->set_memory_bytes(128 << 20);
  EXPECT_EQ(Run(job).exit_code(), 0);
  Use("one");
  Close();
  EXPECT_OK(Open("three"));
}

TEST_P(Sessions, AKeeperClosesItsDescriptorsInOneCall) {
  // It has no slower way. If that call failed, it would end the command with 126.
  EXPECT_EQ(Do("sleep 0.2; exit 7").exit_code(), 7);
}

TEST_P(Sessions, FreezeOnlyWhileTheyHaveNoProcessAndThawForAnyUse) {
  if (!gvisor()) GTEST_SKIP() << "Only gVisor costs anything while it is idle.";
  const auto freezes = [] { return Eventually([] { return FrozenProcesses() == 1; }); };
  ASSERT_TRUE(freezes());
  EXPECT_OK(Write("a", "kept"));
  ASSERT_TRUE(freezes());
  EXPECT_EQ(Must(Read("a")).content(), "kept");
  ASSERT_TRUE(freezes());

  // It has no stream and no keeper, so only the init knows of it. Nothing here thaws it, and the
  // session freezes only once it has done its work.
  Do("(sleep 1; echo done >b) <&- >&- 2>&- & kill -9 $PPID");
  ASSERT_TRUE(freezes());
  EXPECT_EQ(Must(Read("b")).content(), "done\n");

  ASSERT_TRUE(freezes());
  Close();
  EXPECT_THAT(Descendants(getpid()), testing::IsEmpty());
}

TEST_P(Sessions, TakeTheirSandboxesFromThePool) {
  Restart({.pool = 2, .sessions = 2});
  ASSERT_OK(Open("one"));
  ASSERT_TRUE(Eventually([&] { return metrics_.pooled.Value() == 1; }));
  EXPECT_TRUE(Eventually([&] { return FrozenProcesses() == (gvisor() ? 2 : 0); }));
  OpenAndRun("two");
  EXPECT_EQ(metrics_.pool_takes[PoolResult::kHit].Value(), 1);
  // The init, a keeper and this shell have the first ids, unless a rehearsal took two.
  EXPECT_EQ(Do("echo $$").standard_output(), gvisor() ? "5\n" : "3\n");
  EXPECT_EQ(Do("ls -A; echo new").standard_output(), "new\n");
}

TEST_P(Sessions, TheOperatorsKillSaysSoAndSparesTheSession) {
  const std::string id = Must(Begin(Shell("echo so far >&2; sleep 300")));
  ASSERT_TRUE(ComesTo("300 "));
  executor_->Halt(id, /*kill=*/false);
  EXPECT_EQ(Sleeps(), "300 ");
  executor_->Halt(id, /*kill=*/true);
  const Outcome killed = Await(id);
  EXPECT_EQ(killed.exit_code(), 137);
  EXPECT_EQ(killed.standard_error(), "so far\ntollbox: the operator ended this job\n");
  EXPECT_EQ(Sleeps(), "");
}

TEST_P(Sessions, HavePlacesOfTheirOwn) {
  EXPECT_EQ(Open("two"), absl::OkStatus());
  EXPECT_EQ(Open("two"), absl::OkStatus());
  EXPECT_THAT(Open("three"), FailsWith(StatusCode::kResourceExhausted, "place"));
  Use("one");
  const std::string running = Must(Begin(Shell("sleep 300")));
  EXPECT_EQ(OutputOf("echo one-shot"), "one-shot\n");

  for (int i = 1; i < 16; ++i) {
    EXPECT_OK(session()->Reserve(std::to_string(i), Session::Purpose::kCommand));
  }
  EXPECT_THAT(Begin(Shell("true")), FailsWith(StatusCode::kResourceExhausted, "at most 16"));

  Close();
  EXPECT_TRUE(Await(running).sandbox_destroyed());
  EXPECT_EQ(Open("three"), absl::OkStatus());
}

TEST_P(Sessions, ExpireOnceWhatWasPaidForIsDone) {
  ASSERT_EQ(Open("two"), absl::OkStatus());
  EXPECT_THAT(Begin(Shell("true")), FailsWith(StatusCode::kFailedPrecondition, "ended"));
  const Outcome last = Await(Must(Begin(Shell("sleep 300 & sleep 0.3; echo done"), false, "two")));
  EXPECT_EQ(last.standard_output(), "done\n");
  EXPECT_TRUE(
      Eventually([&] { return metrics_.sessions_ended[SessionEnd::kExpired].Value() == 1; }));
  EXPECT_EQ(metrics_.sessions.Value(), 1);
}

TEST_P(Sessions, AnswerOnlyToTheirOwnEpoch) {
  Print("touch first");
  OpenAndRun("one", 3);
  EXPECT_EQ(Print("ls"), "");
  EXPECT_EQ(metrics_.sessions.Value(), 1);

  for (const int64_t other : {4, 2}) {
    Use("one", other);
    EXPECT_THAT(Begin(Shell("true")), FailsWith(StatusCode::kFailedPrecondition, "ended"));
    EXPECT_THAT(Write("a", ""), FailsWith(StatusCode::kFailedPrecondition, "ended"));
  }
  EXPECT_THAT(Open("one", 2), FailsWith(StatusCode::kFailedPrecondition, "ended"));
  EXPECT_EQ(Condition(), CONDITION_ENDED);
  Close();
  Use("one", 3);
  EXPECT_EQ(Condition(), CONDITION_ALIVE);

  instance_ = "another";
  EXPECT_EQ(Renew().reports_size(), 0);
}

TEST_P(Sessions, AReservationRefusesWhatTheCommandWouldAndWritesItsFiles) {
  auto request = Addressed<ReserveSessionRequest>();
  request.set_reservation_id("job");
  job::v1::Job& job = *request.mutable_job() = Shell("cat given");
  job.mutable_command()->set_working_directory("/absent");
  EXPECT_THAT(SyncWait(service_->ReserveSession(request)),
              FailsWith(StatusCode::kInvalidArgument, "/absent"));
  EXPECT_FALSE(session()->activity().busy);

  job.mutable_command()->set_working_directory("/workspace");
  AddFile(job, "given", "text");
  EXPECT_OK(SyncWait(service_->ReserveSession(request)));
  EXPECT_EQ(Await(Must(Begin(job, false, "job"))).standard_output(), "text");
}

FOR_EACH_LAUNCHER(Sessions);

}  // namespace
}  // namespace tollbox::executor
