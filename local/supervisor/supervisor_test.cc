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
  SupervisorTest() { Reset({}); }

  void Reset(Supervisor::Options options, absl::Duration steady_time = kTestPatience) {
    options.logs = folder_.path();
    options.say = [this](std::string_view text) { said_.emplace_back(text); };
    options.first_backoff = absl::Milliseconds(1);
    options.steady_time = steady_time;
    supervisor_.emplace(std::move(options));
  }

  // A shell script, which is ready once it has made a file of its own name.
  Program Script(const std::string& name, const std::string& script) {
    return {
        .name = name,
        .prepare =
            [=, this] {
              return process::Command{.argv = {"/bin/sh", "-c", script},
                                      .environment = process::CurrentEnvironment(),
                                      .working_directory = folder_.path()};
            },
        .probe = [=, this](absl::Duration) { return files::Read(folder_.path() / name).status(); }};
  }

  test::TemporaryFolder folder_;
  std::vector<std::string> said_;
  std::optional<Supervisor> supervisor_;
};

TEST_F(SupervisorTest, RestartsWhatDies) {
  supervisor_->Add(Script("a", "touch a; exec sleep 100"));
  ASSERT_OK(supervisor_->Start());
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
  EXPECT_OK(supervisor_->Start());
}

TEST_F(SupervisorTest, StopsOnABadConfigurationWithThisRunsMessage) {
  folder_.Write("a.log", R"({"level":"error","message":"an old fault"})"
                         "\n");
  supervisor_->Add(Script("a", R"(echo '{"level":"error","message":"no such key"}'; exit 78)"));
  EXPECT_EQ(supervisor_->Start(), absl::FailedPreconditionError("a cannot start: no such key"));
}

TEST_F(SupervisorTest, GivesUpOnAProgramThatNeverStarts) {
  supervisor_->Add(Script("a", "echo out of luck >&2; exit 3"));
  EXPECT_THAT(supervisor_->Start(),
              FailsWith(StatusCode::kUnavailable, "exit code 3: out of luck"));
}

TEST_F(SupervisorTest, WaitsForASlowProgramSaysSoAndProbesItEverMoreRarely) {
  Reset({.notice_interval = absl::ZeroDuration()});
  std::vector<absl::Time> probes;
  Program program = Script("slow", "exec sleep 100");
  program.probe = [&](absl::Duration) {
    probes.push_back(absl::Now());
    const bool ready = probes.back() - probes.front() > absl::Milliseconds(600);
    return ready ? absl::OkStatus() : absl::UnavailableError("warming up");
  };
  supervisor_->Add(program);
  ASSERT_OK(supervisor_->Start());
  EXPECT_THAT(said_, testing::Contains(HasSubstr("Still waiting for slow: warming up")));
  for (size_t i = 1; i < probes.size(); ++i) {
    EXPECT_GE(probes[i] - probes[i - 1], (probes[i - 1] - probes.front()) / 10);
  }
}

TEST_F(SupervisorTest, KeepsTryingAProgramThatTakesItsTimeToFail) {
  Reset({}, /*steady_time=*/absl::ZeroDuration());
  supervisor_->Add(Script("a", R"(echo >>tries; echo timed out; test $(wc -l <tries) = 9 || exit 1
                                  touch a; exec sleep 100)"));
  EXPECT_OK(supervisor_->Start());
  EXPECT_THAT(said_, testing::Contains("Trying a again: timed out").Times(8));
}

TEST_F(SupervisorTest, RotatesALogAndKeepsTheNewestFew) {
  Reset({.max_log_bytes = 2});
  supervisor_->Add(Script("a", R"(for n in 1 2 3 4 5 6; do
      echo $n; until grep -qs $n a.log.1; do sleep 0.01; done; done; touch a; exec sleep 100)"));
  ASSERT_OK(supervisor_->Start());
  std::vector<std::string> kept;
  for (const char* name : {"a.log", "a.log.1", "a.log.2", "a.log.3", "a.log.4", "a.log.5"}) {
    kept.push_back(files::Read(folder_.path() / name).value_or("none"));
  }
  EXPECT_THAT(kept, ElementsAre("", "6\n", "5\n", "4\n", "3\n", "none"));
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
  ASSERT_OK(supervisor_->Start());
  kill(supervisor_->pids().at("b"), SIGSTOP);
  raise(SIGINT);
  EXPECT_THAT(supervisor_->RunUntil([] { return false; }), FailsWith(StatusCode::kCancelled, ""));
  supervisor_.reset();
  EXPECT_THAT(stopped, ElementsAre("c 15", "b 15", "a 15"));
}

TEST_F(SupervisorTest, KillsWhatWillNotStop) {
  Reset({.grace = absl::Milliseconds(10)});
  supervisor_->Add(Script("a", "trap '' TERM; touch a; exec sleep 100"));
  ASSERT_OK(supervisor_->Start());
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
  ASSERT_OK(supervisor_->Start());
  raise(SIGINT);
  EXPECT_THAT(supervisor_->RunUntil([] { return false; }), FailsWith(StatusCode::kCancelled, ""));
  supervisor_.reset();
  EXPECT_EQ(code, 7);
}

TEST_F(SupervisorTest, RelaysWarningsOnlyAndEachOnce) {
  supervisor_->Add(Script("a", R"(echo '{"level":"info","message":"fine"}'
      for i in 1 2; do echo '{"level":"warning","message":"no ceiling","cure":"cgroups"}'; done
      touch a; exec sleep 100)"));
  ASSERT_OK(supervisor_->Start());
  supervisor_->RelayWarnings();
  EXPECT_THAT(said_, ElementsAre(R"(WARNING from a: no ceiling cure="cgroups")"));
}

}  // namespace
}  // namespace tollbox::local
