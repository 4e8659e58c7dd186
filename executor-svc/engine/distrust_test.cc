// A job may take its init over. These tests play such an init, over a socket of their own.
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <random>
#include <thread>

#include "common/rpc/time.h"
#include "common/testing/support.h"
#include "executor-svc/engine/files.h"
#include "executor-svc/jobs/staged_job.h"
#include "executor-svc/testing/jobs.h"

namespace tollbox::executor {
namespace {

using guest::Encode;
using guest::Type;
using test::Must;

constexpr uint32_t kFirstId = 1;
const std::string kStarted = Encode({.type = Type::kStarted, .id = kFirstId});

// Says each of `replies` once it has been sent something, and then `refrain` for as long as anyone
// listens.
class ScriptedSandbox final : public Sandbox {
 public:
  explicit ScriptedSandbox(std::vector<std::string> replies, std::string refrain) {
    int ends[2];
    ABSL_CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    channel_.emplace(UniqueFd(ends[0]));
    speaker_ = std::jthread(
        [socket = UniqueFd(ends[1]), replies = std::move(replies), refrain = std::move(refrain)] {
          const auto say = [&](const std::string& bytes) {
            return send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
          };
          for (std::array<char, 4096> request; const std::string& reply : replies) {
            if (read(socket.get(), request.data(), request.size()) > 0) say(reply);
          }
          while (say(refrain)) {
          }
          shutdown(socket.get(), SHUT_WR);
        });
  }

  Channel& init() override { return *channel_; }
  void Kill() override {}
  bool Destroy() override { return true; }
  absl::StatusOr<Usage> Measure() override {
    ++readings;
    return Usage();
  }

  static inline std::atomic<int> readings = 0;

 private:
  std::jthread speaker_;
  std::optional<Channel> channel_;
};

class Distrust : public testing::Test {
 protected:
  std::shared_ptr<Guest> Play(std::vector<std::string> replies, std::string refrain = "") {
    return Guest::Attach(std::make_unique<ScriptedSandbox>(std::move(replies), std::move(refrain)),
                         nullptr, {}, scope_);
  }
  static absl::StatusOr<job::v1::Outcome> RunIn(std::shared_ptr<Guest> guest,
                                                const job::v1::Job& job = Shell("")) {
    const Image no_image;
    Booted booted = {.options = {.image = &no_image}, .guest = std::move(guest)};
    return SyncWait(Must(SyncWait(StagedJob::Stage(std::move(booted), job))).Run({}));
  }

  Scope scope_;
};

TEST_F(Distrust, DeathBeforeTheStartIsAFaultAndAfterItAnOutcome) {
  EXPECT_THAT(RunIn(Play({""})), test::FailsWith(absl::StatusCode::kUnavailable, "ended"));

  const job::v1::Outcome outcome =
      Must(RunIn(Play({kStarted + Encode({Type::kStdout, kFirstId, "so far"})})));
  EXPECT_EQ(outcome.exit_code(), 137);
  EXPECT_EQ(outcome.standard_output(), "so far");
}

TEST_F(Distrust, AQuietProcessIsNotPolled) {
  ScriptedSandbox::readings = 0;
  const auto guest = Play({kStarted, "", "", ""});
  job::v1::Limits limits;
  *limits.mutable_wall_time() = *limits.mutable_cpu_time() = rpc::ToProto(absl::Hours(24));
  const Guest::ProcessId id = Must(guest->Start({}, Assignment{.limits = limits}));
  EXPECT_FALSE(Must(SyncWait(guest->Read(id, {.wait = absl::Milliseconds(300)}))).ended());
  // Once for the sandbox, and once for the process.
  EXPECT_LE(ScriptedSandbox::readings, 2);
}

TEST_F(Distrust, AnInitThatChattersAndWillNotStopStillTimesOut) {
  job::v1::Job job = Shell("");
  *job.mutable_limits()->mutable_wall_time() = rpc::ToProto(absl::Milliseconds(1));
  job.mutable_command()->set_standard_input(std::string(1 << 20, 'x'));
  const std::string chatter = Encode({.type = Type::kStdinTaken, .id = kFirstId});
  EXPECT_EQ(Must(RunIn(Play({kStarted}, chatter), job)).limit_exceeded(), job::v1::LIMIT_WALL_TIME);
}

TEST_F(Distrust, ItsWordsAndOversizedAnswersDoNotReachTheCaller) {
  const auto guest = Play({Encode({Type::kFailed, kFirstId, "\xff its own words"}),
                           Encode({Type::kDone, kFirstId + 1, std::string(99, 'x')})});
  job::v1::Job job;
  job.mutable_limits()->set_artifact_bytes(10);
  for (const char* path : {"a", "b", "c"}) job.mutable_command()->add_artifact_paths(path);
  job::v1::Outcome outcome;
  SyncWait(workspace::CollectArtifacts(*guest, job, outcome));
  EXPECT_EQ(outcome.artifacts_size(), 0);
  EXPECT_EQ(outcome.missing_artifacts().at("a"), "the sandbox refused it");
  EXPECT_THAT(outcome.missing_artifacts().at("b"), testing::HasSubstr("limit"));
  EXPECT_THAT(outcome.missing_artifacts().at("c"), testing::HasSubstr("ended"));
}

TEST_F(Distrust, WhateverFollowsTheStartGivesAnOutcomeWithinTheLimits) {
  job::v1::Job job = Shell("");
  job.mutable_limits()->set_kept_output_bytes(20);
  job.mutable_limits()->set_output_bytes(30);
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string script = kStarted;
    for (int i = 0; i < 40; ++i) {
      // One of the types is unknown.
      script += Encode({static_cast<Type>(1 + random() % (static_cast<size_t>(Type::kIdle) + 1)),
                        static_cast<uint32_t>(random() % 2),
                        std::string(random() % 25, static_cast<char>(random()))});
    }
    const job::v1::Outcome outcome = Must(RunIn(Play({script}), job));
    const size_t out = outcome.standard_output().size(), err = outcome.standard_error().size();
    ASSERT_TRUE(out <= 20 && err <= 20 && out + err <= 30) << "seed " << seed;
    ASSERT_TRUE(outcome.exit_code() >= 0 && outcome.exit_code() <= 255) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tollbox::executor
