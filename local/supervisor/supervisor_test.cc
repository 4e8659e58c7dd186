#include "local/supervisor/supervisor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/files/files.h"
#include "common/testing/support.h"

namespace tollbox::local {
namespace {

using absl::StatusCode;
using test::FailsWith;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr absl::Duration kTestPatience = absl::Seconds(60);

class SupervisorTest : public testing::Test {
 protected:
  SupervisorTest() { Reset(kTestPatience); }

  void Reset(absl::Duration grace) {
    supervisor_.emplace(
        Supervisor::Options{.logs = folder_.path(),
                            .say = [this](std::string_view text) { said_.emplace_back(text); },
                            .first_backoff = absl::Milliseconds(1),
                            .grace = grace});
  }

  // A shell script, which is ready once it has made a file of its own name.
  Program Script(const std::string& name, const std::string& script) {
    return {.name = name,
            .prepare =
                [=, this] {
                  return process::Command{.argv = {"/bin/sh", "-c", script},
                                          .environment = process::CurrentEnvironment(),
                                          .working_directory = folder_.path()};
                },
            .probe = [=, this] { return files::Read(folder_.path() / name).status(); }};
  }

  test::TemporaryFolder folder_;
  std::vector<std::string> said_;
  std::optional<Supervisor> supervisor_;
};

TEST_F(SupervisorTest, RestartsWhatDies) {
  supervisor_->Add(Script("a", "touch a; exec sleep 100"));
  ASSERT_OK(supervisor_->Start(kTestPatience));
  const pid_t first = supervisor_->pids().at("a");
  kill(first, SIGKILL);
  const absl::Time deadline = absl::Now() + kTestPatience;
  ASSERT_OK(supervisor_->RunUntil(
      [&] { return supervisor_->pids().at("a") != first || absl::Now() > deadline; }));
  EXPECT_EQ(kill(supervisor_->pids().at("a"), 0), 0);
  EXPECT_THAT(said_, ElementsAre(HasSubstr("a ended with signal 9")));
}

TEST_F(SupervisorTest, StartsNothingBeforeWhatItNeedsIsReady) {
  Program needy = Script("b", "touch b; exec sleep 100");
  needy.needs = {"a"};
  supervisor_->Add(needy);
  supervisor_->Add(Script("a", "exec sleep 100"));
  int rounds = 0;
  ASSERT_OK(supervisor_->RunUntil([&] { return ++rounds == 3; }));
  EXPECT_FALSE(supervisor_->pids().contains("b"));
  folder_.Write("a", "");
  EXPECT_OK(supervisor_->Start(kTestPatience));
}

TEST_F(SupervisorTest, StopsOnABadConfigurationWithThisRunsMessage) {
  folder_.Write("a.log", R"({"level":"error","message":"an old fault"})"
                         "\n");
  supervisor_->Add(Script("a", R"(echo '{"level":"error","message":"no such key"}'; exit 78)"));
  EXPECT_EQ(supervisor_->Start(kTestPatience),
            absl::FailedPreconditionError("a cannot start: no such key"));
}

TEST_F(SupervisorTest, GivesUpOnAProgramThatNeverStarts) {
  supervisor_->Add(Script("a", "echo out of luck >&2; exit 3"));
  EXPECT_THAT(supervisor_->Start(kTestPatience),
              FailsWith(StatusCode::kUnavailable, "exit code 3: out of luck"));
}

TEST_F(SupervisorTest, NamesAProgramThatIsLate) {
  supervisor_->Add(Script("slow", "exec sleep 100"));
  EXPECT_THAT(supervisor_->Start(absl::ZeroDuration()),
              FailsWith(StatusCode::kDeadlineExceeded, "slow is not ready"));
}

TEST_F(SupervisorTest, StopsInReverseOrderAfterASignal) {
  std::vector<std::string> stopped;
  for (const std::string name : {"a", "b", "c"}) {
    Program program = Script(name, "touch " + name + "; exec sleep 100");
    program.on_exit = [&stopped, name](process::Exit exit) {
      stopped.push_back(absl::StrCat(name, " ", exit.signal));
    };
    supervisor_->Add(program);
  }
  ASSERT_OK(supervisor_->Start(kTestPatience));
  kill(supervisor_->pids().at("b"), SIGSTOP);
  raise(SIGINT);
  EXPECT_THAT(supervisor_->RunUntil([] { return false; }), FailsWith(StatusCode::kCancelled, ""));
  supervisor_.reset();
  EXPECT_THAT(stopped, ElementsAre("c 15", "b 15", "a 15"));
}

TEST_F(SupervisorTest, KillsWhatWillNotStop) {
  Reset(absl::Milliseconds(10));
  supervisor_->Add(Script("a", "trap '' TERM; touch a; exec sleep 100"));
  ASSERT_OK(supervisor_->Start(kTestPatience));
  const pid_t pid = supervisor_->pids().at("a");
  supervisor_.reset();
  EXPECT_NE(kill(pid, 0), 0);
  EXPECT_THAT(said_, ElementsAre(HasSubstr("was killed")));
}

TEST_F(SupervisorTest, LetsAProgramDrainUntilASecondSignalHurriesIt) {
  Program program = Script("a", R"(trap 'sleep 0.2; touch draining; kill $PPID' TERM
      trap 'test -e draining && exit 7' USR1; touch a; while :; do sleep 0.01; done)");
  program.drain_time = absl::Hours(1);
  program.hurry_signal = SIGUSR1;
  int code = 0;
  program.on_exit = [&](process::Exit exit) { code = exit.code; };
  supervisor_->Add(program);
  ASSERT_OK(supervisor_->Start(kTestPatience));
  raise(SIGINT);
  EXPECT_THAT(supervisor_->RunUntil([] { return false; }), FailsWith(StatusCode::kCancelled, ""));
  supervisor_.reset();
  EXPECT_EQ(code, 7);
}

TEST_F(SupervisorTest, RelaysWarningsOnly) {
  supervisor_->Add(Script("a", R"(echo '{"level":"info","message":"fine"}'
      echo '{"level":"warning","message":"no ceiling","cure":"cgroups"}'; touch a; exec sleep 100)"));
  ASSERT_OK(supervisor_->Start(kTestPatience));
  supervisor_->RelayWarnings();
  EXPECT_THAT(said_, ElementsAre(R"(WARNING from a: no ceiling cure="cgroups")"));
}

}  // namespace
}  // namespace tollbox::local
