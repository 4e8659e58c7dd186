#include <random>

#include "common/rpc/time.h"
#include "executor-svc/sandbox_service.h"
#include "executor-svc/testing/sandbox_fixture.h"
#include "libs/crypto/crypto.h"

namespace tollbox::executor {
namespace {

using namespace sandbox::v1;
using absl::StatusCode;
using test::FailsWith;
using test::Must;
using enum job::v1::Limit;

// Each test has the session "one".
class Sessions : public SandboxFixture {
 protected:
  void SetUp() override {
    SandboxFixture::SetUp();
    if (IsSkipped()) return;
    Restart({.slots = 1, .sessions = 2});
    ASSERT_EQ(Open("one"), absl::OkStatus());
    Release("one", absl::Hours(1));
  }

  SandboxService service() { return SandboxService(*executor_); }

  absl::Status Open(const std::string& id) {
    OpenSessionRequest request;
    request.set_session_id(id);
    *request.mutable_limits() = Shell("").limits();
    request.mutable_limits()->set_memory_bytes(128 << 20);
    request.mutable_limits()->set_processes(32);
    return SyncWait(service().OpenSession(request)).status();
  }
  void Close(const std::string& id) {
    CloseSessionRequest request;
    request.set_session_id(id);
    Must(SyncWait(service().CloseSession(request)));
  }
  std::shared_ptr<Session> Find(const std::string& id) {
    return Must(executor_->sessions().Find(id));
  }
  void Release(const std::string& id, absl::Duration ttl) {
    EXPECT_EQ(Find(id)->Release(id, ttl), absl::OkStatus());
  }

  absl::StatusOr<std::string> Begin(job::v1::Job job, bool background = false,
                                    std::string id = crypto::RandomUuid()) {
    StartCommandRequest request;
    request.set_session_id(session_);
    request.set_job_id(id);
    *request.mutable_job() = std::move(job);
    request.set_background(background);
    rpc::Context context;
    const absl::Status started = SyncWait(service().StartCommand(request, context)).status();
    return started.ok() ? absl::StatusOr<std::string>(std::move(id)) : started;
  }
  // As its job's gateway does; or without `collect`, as a caller's poll does.
  Outcome Await(const std::string& id, bool kill = false, bool collect = true) {
    ReadCommandRequest request;
    request.set_session_id(session_);
    request.set_command_id(id);
    request.set_kill(kill);
    request.set_collect_artifacts(collect);
    *request.mutable_wait() = rpc::ToProto(kPatience);
    rpc::Context context;
    const ReadCommandResponse read = Must(SyncWait(service().ReadCommand(request, context)));
    EXPECT_TRUE(read.ended());
    return read.outcome();
  }
  Outcome Do(const std::string& script) { return Await(Must(Begin(Shell(script)))); }
  // The arguments of the `sleep`s that live, in order.
  std::string Sleeps() {
    return Do(R"(for p in /proc/[0-9]*; do mapfile -d '' -t words <$p/cmdline
                   [[ ${words[0]} == sleep ]] && echo ${words[1]}; done 2>/dev/null | sort | tr '\n' ' ')")
        .standard_output();
  }
  bool ComesTo(const std::string& sleeps) {
    return Eventually([&] { return Sleeps() == sleeps; });
  }

  absl::StatusOr<WriteFileResponse> Write(const std::string& path, const std::string& content,
                                          bool append = false) {
    WriteFileRequest request;
    request.set_session_id(session_);
    request.mutable_file()->set_path(path);
    request.mutable_file()->set_content(content);
    request.set_append(append);
    return SyncWait(service().WriteFile(request, {[](auto&) -> Task<bool> { co_return false; }}));
  }
  absl::StatusOr<ReadFileResponse> Read(const std::string& path, int64_t offset = 0,
                                        int64_t length = 0) {
    ReadFileRequest request;
    request.set_session_id(session_);
    request.set_path(path);
    request.set_offset(offset);
    request.set_length(length);
    ReadFileResponse whole;
    rpc::Context context;
    const absl::Status read =
        SyncWait(service().ReadFile(request, {std::bind_front(Gather, std::ref(whole))}, context));
    return read.ok() ? absl::StatusOr<ReadFileResponse>(whole) : read;
  }
  static Task<bool> Gather(ReadFileResponse& whole, const google::protobuf::Message& piece) {
    const std::string before = whole.content();
    whole.MergeFrom(static_cast<const ReadFileResponse&>(piece));
    whole.set_content(before + static_cast<const ReadFileResponse&>(piece).content());
    co_return true;
  }

  std::string session_ = "one";
};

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
  EXPECT_FALSE(Find("one")->HasStarted(ids[11]));
  EXPECT_TRUE(Find("one")->HasStarted(ids[15]));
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
  ReadCommandRequest request;
  request.set_session_id(session_);
  request.set_command_id(Must(Begin(Shell("dd if=/dev/zero of=/dev/null bs=100M count=1"))));
  *request.mutable_wait() = rpc::ToProto(kPatience);
  rpc::Context context;
  const auto our_fault = FailsWith(StatusCode::kDataLoss, "within its limit");
  EXPECT_THAT(SyncWait(service().ReadCommand(request, context)), our_fault);
  EXPECT_THAT(Find("one")->Check(), our_fault);
  EXPECT_THAT(Begin(Shell("true")), our_fault);
}

TEST_P(Sessions, LeaveMemoryForAJobAndGiveTheirOwnBack) {
  const int64_t each = (gvisor() ? 128 + 48 : 128) << 20;
  Restart({.slots = 1, .sessions = 9, .memory_bytes = 3 * each});
  EXPECT_OK(Open("one"));
  EXPECT_OK(Open("two"));
  EXPECT_THAT(Open("three"), FailsWith(StatusCode::kResourceExhausted, "memory"));
  job::v1::Job job = Shell("true");
  job.mutable_limits()->set_memory_bytes(128 << 20);
  EXPECT_EQ(Run(job).exit_code(), 0);
  Close("one");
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
  Close("one");
  EXPECT_THAT(Descendants(getpid()), testing::IsEmpty());
}

TEST_P(Sessions, TakeTheirSandboxesFromThePool) {
  Restart({.pool = 2, .sessions = 2});
  ASSERT_OK(Open("one"));
  ASSERT_TRUE(Eventually([&] { return metrics_.pooled.Value() == 1; }));
  ASSERT_OK(Open(session_ = "two"));
  EXPECT_EQ(metrics_.pool_takes[PoolResult::kHit].Value(), 1);
  Release("two", absl::Hours(1));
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
  const std::string running = Must(Begin(Shell("sleep 300")));
  EXPECT_EQ(OutputOf("echo one-shot"), "one-shot\n");

  for (int i = 1; i < 16; ++i)
    EXPECT_EQ(Find("one")->Reserve(std::to_string(i), true), absl::OkStatus());
  EXPECT_THAT(Begin(Shell("true")), FailsWith(StatusCode::kResourceExhausted, "at most 16"));

  Close("one");
  EXPECT_TRUE(Await(running).sandbox_destroyed());
  EXPECT_EQ(Open("three"), absl::OkStatus());
}

TEST_P(Sessions, ExpireOnceWhatWasPaidForIsDone) {
  ASSERT_EQ(Open(session_ = "two"), absl::OkStatus());
  EXPECT_THAT(Begin(Shell("true")), FailsWith(StatusCode::kFailedPrecondition, "ended"));
  const Outcome last = Await(Must(Begin(Shell("sleep 300 & sleep 0.3; echo done"), false, "two")));
  EXPECT_EQ(last.standard_output(), "done\n");
  EXPECT_TRUE(
      Eventually([&] { return metrics_.sessions_ended[SessionEnd::kExpired].Value() == 1; }));
  EXPECT_EQ(metrics_.sessions.Value(), 1);
}

TEST_P(Sessions, MoveAnyBytes) {
  std::mt19937 random(6);
  std::string bytes(9 * guest::kChunkBytes, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (const size_t size : {bytes.size(), guest::kChunkBytes + 1, size_t{0}}) {
    EXPECT_EQ(Must(Write("a/b c/€", bytes.substr(0, size))).size(), size);
    EXPECT_EQ(Must(Read("a/b c/€")).content(), bytes.substr(0, size));
  }
  Must(Write("parts", "abc", /*append=*/true));
  EXPECT_EQ(Must(Write("parts", "def", /*append=*/true)).size(), 6);
  EXPECT_EQ(Must(Read("parts", 2, 3)).content(), "cde");
  EXPECT_EQ(Must(Read("parts", 9)).content(), "");
  EXPECT_THAT(Read("absent"), FailsWith(StatusCode::kNotFound, "does not exist"));

  Do("truncate -s 33M big; mkdir many; cd many; touch {1000..3001}");
  EXPECT_THAT(Read("big"), FailsWith(StatusCode::kOutOfRange, "in parts"));
  const ReadFileResponse many = Must(Read("many"));
  EXPECT_TRUE(many.truncated());
  ASSERT_EQ(many.children_size(), guest::kMaxListed);
  EXPECT_EQ(many.children(1999).name(), "2999");
}

TEST_P(Sessions, FilesStayInTheWorkspaceWhateverLinksThereAre) {
  Do("echo secret >/tmp/s; ln -s /tmp/s file; ln -s /tmp folder; ln -s /tmp/new loose; mkfifo "
     "pipe");
  for (const char* path :
       {"file", "folder", "folder/s", "folder/new", "loose", "pipe", "../tmp/s", "/tmp/s"}) {
    EXPECT_THAT(Read(path), FailsWith(StatusCode::kInvalidArgument, path));
    EXPECT_THAT(Write(path, "x"), FailsWith(StatusCode::kInvalidArgument, path));
    EXPECT_THAT(Write(path, "x", /*append=*/true), FailsWith(StatusCode::kInvalidArgument, path));
  }
  EXPECT_EQ(Do("ls /tmp; cat /tmp/s").standard_output(), "s\nsecret\n");
  const ReadFileResponse workspace = Must(Read(""));
  ASSERT_EQ(workspace.children_size(), 4);
  EXPECT_EQ(workspace.children(0).type(), ENTRY_TYPE_LINK);
}

FOR_EACH_LAUNCHER(Sessions);

}  // namespace
}  // namespace tollbox::executor
