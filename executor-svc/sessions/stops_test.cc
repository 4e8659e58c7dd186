// What notice a command gets before it is killed, alone in its sandbox and in a session.
#include <absl/strings/str_cat.h>

#include "executor-svc/testing/session_fixture.h"

namespace tollbox::executor {
namespace {

using enum job::v1::Limit;

// The shell dies at once, and leaves a child in a session of its own to clean up.
constexpr std::string_view kTidyChild =
    "mkfifo armed; setsid bash -c "
    "'trap \"echo cleaned | tee c; exit\" TERM; sleep 300 & echo >armed; wait' & "
    "read <armed; rm armed; echo begun; ";
constexpr std::string_view kCleaned = "begun\ncleaned\n";

class Stops : public SessionFixture {
 protected:
  // A busy machine may need more than one try for a handler to be set, or to run, in its time.
  static Outcome UntilCleaned(const std::function<Outcome(int seconds)>& attempt) {
    Outcome outcome;
    for (int seconds = 1; seconds <= 16; seconds *= 2) {
      outcome = attempt(seconds);
      if (outcome.standard_output() == kCleaned) break;
    }
    EXPECT_EQ(outcome.standard_output(), kCleaned);
    return outcome;
  }

  static job::v1::Job Tidy(std::string_view then, int seconds = 60) {
    job::v1::Job job = Shell(absl::StrCat("rm -f armed; ", kTidyChild, then));
    job.mutable_limits()->mutable_wall_time()->set_seconds(seconds);
    return job;
  }
};
FOR_LAUNCHERS(Stops, LauncherKind::kNamespaces, GvisorKind());

TEST_P(Stops, ATimeoutWaitsForEveryHandler) {
  const Outcome alone = UntilCleaned([&](int seconds) {
    job::v1::Job job = Tidy("wait", seconds);
    job.mutable_command()->add_artifact_paths("c");
    return Run(job);
  });
  EXPECT_EQ(alone.artifacts_size(), 1);
  const Outcome shared =
      UntilCleaned([&](int seconds) { return Await(test::Must(Begin(Tidy("wait", seconds)))); });
  EXPECT_EQ(Print("cat c"), "cleaned\n");
  for (const Outcome& outcome : {alone, shared}) {
    EXPECT_EQ(outcome.exit_code(), 124);
    EXPECT_EQ(outcome.limit_exceeded(), LIMIT_WALL_TIME);
  }
}

TEST_P(Stops, TheLimitsOnOutputAndCpuGiveNoticeToo) {
  const auto stop_by = [&](std::string_view load, int cpu_seconds, int64_t output_bytes) {
    Outcome outcome;
    for (int tries = 0; tries < 5 && outcome.artifacts().empty(); ++tries) {
      job::v1::Job job = Tidy(load);
      job.mutable_limits()->mutable_cpu_time()->set_seconds(cpu_seconds << tries);
      job.mutable_limits()->set_output_bytes(output_bytes);
      job.mutable_command()->add_artifact_paths("c");
      outcome = Run(job);
    }
    EXPECT_EQ(outcome.artifacts_size(), 1) << load;
    EXPECT_EQ(outcome.exit_code(), 137) << load;
    return outcome.limit_exceeded();
  };
  EXPECT_EQ(stop_by("yes >&2", 60, 1000), LIMIT_OUTPUT);
  EXPECT_EQ(stop_by("while :; do :; done", 1, 1000), LIMIT_CPU);
}

TEST_P(Stops, TheOwnersKillWakesAStoppedCommandToCleanUp) {
  const Outcome outcome = UntilCleaned([&](int) {
    const std::string id = test::Must(Begin(Tidy("kill -STOP $!; sleep 301"), true));
    EXPECT_TRUE(ComesTo("300 301 "));
    return Await(id, /*kill=*/true);
  });
  EXPECT_EQ(outcome.exit_code(), 137);
  EXPECT_EQ(Sleeps(), "");
}

TEST_P(Stops, WhatIgnoresTheNoticeIsKilledAndNothingElse) {
  Do("setsid sleep 300 &");
  const std::string id = test::Must(Begin(Shell("(trap '' TERM; setsid sleep 301) & wait"), true));
  EXPECT_TRUE(ComesTo("300 301 "));
  EXPECT_EQ(Await(id, /*kill=*/true).exit_code(), 137);
  EXPECT_EQ(Sleeps(), "300 ");
}

TEST_P(Stops, TheOperatorsKillGivesNoNotice) {
  const std::string id = test::Must(Begin(Tidy("wait"), true));
  EXPECT_TRUE(Says(id, "begun"));
  executor_->Halt(id, /*kill=*/true);
  EXPECT_EQ(Await(id).standard_error(), kOperatorNotice);
  EXPECT_EQ(Print("ls"), "");
}

}  // namespace
}  // namespace tollbox::executor
