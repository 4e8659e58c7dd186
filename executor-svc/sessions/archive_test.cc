#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <csignal>
#include <map>

#include "executor-svc/engine/files.h"
#include "executor-svc/guest/tar.h"
#include "executor-svc/sessions/handover.h"
#include "executor-svc/testing/session_fixture.h"

namespace tollbox::executor {
namespace {

using namespace sandbox::v1;
using absl::StatusCode;
using guest::TarEntry;
using test::FailsWith;
using test::Must;

class Saves : public SessionFixture {
 protected:
  struct Packed {
    std::string tar;
    // Of the chunks whose content came.
    size_t sent_bytes = 0;
    PackFilesResponse::End end;
  };

  // It names the chunks that earlier packs gave.
  PackFilesRequest PackRequest() const {
    auto request = Addressed<PackFilesRequest>();
    request.set_max_bytes(64 << 20);
    for (const auto& [digest, content] : store_) request.add_known_digests(digest);
    return request;
  }
  absl::StatusOr<Packed> Pack(const PackFilesRequest& request) {
    std::vector<PackFilesResponse> messages;
    ABSL_RETURN_IF_ERROR(SyncWait(service_->PackFiles(request, WriterTo(messages), context_)));
    Packed packed = {.end = messages.back().end()};
    messages.pop_back();
    for (const PackFilesResponse& message : messages) {
      packed.tar +=
          store_.emplace(message.chunk().digest(), message.chunk().content()).first->second;
      packed.sent_bytes += message.chunk().content().size();
    }
    return packed;
  }
  absl::Status Unpack(std::string_view tar) {
    constexpr size_t kPieceBytes = 1 << 20;
    std::vector<UnpackFilesRequest> pieces;
    for (size_t at = 0; at < tar.size(); at += kPieceBytes)
      pieces.emplace_back().set_content(tar.substr(at, kPieceBytes));
    return SyncWait(
               service_->UnpackFiles(Addressed<UnpackFilesRequest>(), ReaderOf(std::move(pieces))))
        .status();
  }
  absl::Status Freeze() {
    PackFilesRequest request = PackRequest();
    request.set_pause_reservation_id("pause");
    return Pack(request).status();
  }
  void Park() {
    ASSERT_OK(Freeze());
    ASSERT_EQ(Renew(MODE_PARKED).reports(0).condition(), CONDITION_ALIVE);
  }
  absl::Status Reopen(int64_t epoch) {
    name_.set_epoch(epoch);
    OpenSessionRequest request = OpenRequest();
    request.set_frozen_in_instance(instance_);
    return Open(request);
  }

  std::map<std::string, std::string> store_;
};

std::string TarOf(const std::vector<TarEntry>& entries) {
  std::string tar;
  for (const TarEntry& entry : entries) tar += guest::EncodeTarHeader(entry);
  return tar + guest::TarEnding();
}

TEST_P(Saves, BringBackModesTimesLinksAndEmptyFolders) {
  Print(
      R"(set -e; mkdir -p empty locked/in ~/.config; head -c 3000000 /dev/urandom >random; echo a >locked/in/a
           ln random twin; ln -s /etc/passwd out; ln -s nowhere loose; mkfifo pipe; truncate -s 5M sparse
           echo b >~/.config/$(printf 'n%.0s' {1..200}); echo lost >/tmp/c; echo d >secret
           chmod 0 secret; chmod 751 random; touch -d @1234567890.5 random empty; chmod 500 locked; mkdir sealed; chmod 0 sealed)");
  const std::string describe =
      R"(shopt -s globstar dotglob; cd /; stat -c '%N %F %a %.9Y' workspace/** home/user/**
                                  cd /workspace; cat random sparse locked/in/a | sha256sum; [ random -ef twin ])";
  const std::string before = Print(describe);
  const Packed packed = Must(Pack(PackRequest()));
  EXPECT_EQ(Must(SyncWait(service_->MeasureFiles(Addressed<MeasureFilesRequest>()))).bytes(),
            packed.tar.size());
  EXPECT_EQ(Print(describe), before);

  ASSERT_OK(Open("two"));
  ASSERT_OK(Unpack(packed.tar));
  Renew();
  EXPECT_EQ(Print(describe), before);
  EXPECT_EQ(Print("ls -A /tmp"), "");
  EXPECT_TRUE(Must(Pack(PackRequest())).tar == packed.tar);
}

TEST_P(Saves, BringBackASparseFileThatIsLargerThanTheDisk) {
  Print(
      R"sh(python3 -c "with open('sparse', 'wb') as f: [f.write(b'x') + f.seek(i << 16) for i in range(257)]")sh");
  const std::string digest = Print("sha256sum sparse");
  const std::string tar = Must(Pack(PackRequest())).tar;
  Use("two");
  OpenSessionRequest request = OpenRequest();
  request.mutable_limits()->set_disk_bytes(4 << 20);
  ASSERT_OK(Open(request));
  ASSERT_OK(Unpack(tar));
  Renew();
  EXPECT_EQ(Print("sha256sum sparse"), digest);
}

TEST_P(Saves, SendOnlyWhatHasChanged) {
  Print("seq 2000000 >a; echo 1 >b");
  const auto save = [&](int64_t number) {
    PackFilesRequest request = PackRequest();
    request.set_save(number);
    request.set_committed_save(number - 1);
    return Must(Pack(request));
  };
  // The command's keeper may outlive it for a moment.
  int64_t number = 0;
  ASSERT_TRUE(Eventually([&] { return save(++number).end.settled(); }));
  EXPECT_TRUE(Eventually([&] { return save(++number).end.unchanged(); }));

  Print("echo 2 >b; sleep 300 &");
  const Packed changed = save(++number);
  EXPECT_FALSE(changed.end.unchanged());
  EXPECT_FALSE(changed.end.settled());
  EXPECT_GT(changed.sent_bytes, 0);
  EXPECT_LT(changed.sent_bytes, changed.tar.size() / 2);
}

TEST_P(Saves, RefuseFilesThatAreTooLargeAndLetTheSessionGoOn) {
  Print("truncate -s 100M sparse");
  EXPECT_THAT(Freeze(), FailsWith(StatusCode::kOutOfRange, "more than 64 MiB"));
  EXPECT_EQ(Print("ls"), "sparse\n");
}

TEST_P(Saves, AMalformedArchiveWritesNothingOutsideTheSavedFolders) {
  using enum TarEntry::Type;
  const std::string tars[] = {
      TarOf({{.path = "workspace/../tmp/escaped"}}),
      TarOf({{.path = "tmp/escaped"}}),
      TarOf({{.path = "/tmp/escaped"}}),
      TarOf({{.path = "workspace/link", .type = kLink, .target = "/tmp"},
             {.path = "workspace/link/escaped"}}),
      TarOf({{.path = "workspace/twice", .type = kLink, .target = "/tmp/escaped"},
             {.path = "workspace/twice"}}),
      TarOf({{.path = "workspace/hard", .type = kHardLink, .target = "etc/passwd"}}),
      TarOf({{.path = "workspace/short", .size = 1 << 30}}),
      guest::EncodeTarHeader({.path = "workspace/unended"}),
      std::string(4096, 'x'),
  };
  for (const std::string& tar : tars) {
    EXPECT_THAT(Unpack(tar), FailsWith(StatusCode::kOutOfRange, "cannot be copied"));
  }
  EXPECT_EQ(Print("ls -A /tmp"), "");
}

TEST_P(Saves, AnArchiveOfAMillionEntriesCostsOnlyItsOwnSandbox) {
  if (!cgroups_) GTEST_SKIP() << "Only a cgroup counts what the kernel keeps for empty files.";
  Use("two");
  OpenSessionRequest request = OpenRequest();
  request.mutable_limits()->set_memory_bytes(16 << 20);
  ASSERT_OK(Open(request));
  int entries = 0;
  const auto next = [&](google::protobuf::Message& message) {
    std::string& piece = *static_cast<UnpackFilesRequest&>(message).mutable_content() = "";
    for (int i = 0; i < 1000; ++i) {
      piece += guest::EncodeTarHeader(
          {.path = absl::StrCat("workspace/", std::string(200, 'n'), ++entries)});
    }
    return Completed(entries <= 1'000'000);
  };
  EXPECT_FALSE(SyncWait(service_->UnpackFiles(Addressed<UnpackFilesRequest>(), {next})).ok());
  EXPECT_LT(entries, 1'000'000);
  Use("one");
  EXPECT_EQ(Print("echo unharmed"), "unharmed\n");
}

TEST_P(Saves, APauseStopsProcessesUntilAHigherEpochResumesThem) {
  const std::string busy = Must(Begin(Shell("sleep 300")));
  EXPECT_THAT(Freeze(), FailsWith(StatusCode::kResourceExhausted, "foreground"));
  Await(busy, /*kill=*/true);

  const std::string ticking = Must(
      Begin(Shell("until [ -e stop ]; do echo -n . >>ticks; echo on; sleep 0.01; done"), true));
  ASSERT_TRUE(Says(ticking, "on"));
  Park();
  const auto count_ticks = [&] {
    return Must(SyncWait(workspace::List(*session()->guest(), "ticks"))).entry().size();
  };
  const int64_t ticks = count_ticks();
  EXPECT_THAT(Read("ticks"), FailsWith(StatusCode::kAborted, "paused"));
  EXPECT_THAT(Begin(Shell("true")), FailsWith(StatusCode::kAborted, "paused"));
  EXPECT_THAT(Write("a", ""), FailsWith(StatusCode::kAborted, "paused"));
  // It was sent before the pause, and is late.
  Renew(MODE_RUNNING);
  absl::SleepFor(absl::Milliseconds(100));
  EXPECT_EQ(count_ticks(), ticks);

  ASSERT_OK(Reopen(2));
  Renew();
  EXPECT_OK(Write("stop", ""));
  EXPECT_EQ(Await(ticking).exit_code(), 0);
  EXPECT_THAT(Reopen(3), FailsWith(StatusCode::kFailedPrecondition, "ended"));
}

TEST_P(Saves, AResumedSandboxLastsOnlyAsLongAsItsNewTime) {
  Park();
  ASSERT_OK(Reopen(2));
  Use("one", 1);
  Renew(MODE_PARKED);
  Use("one", 2);
  Renew(MODE_RUNNING, absl::Milliseconds(10));
  EXPECT_TRUE(
      Eventually([&] { return metrics_.sessions_ended[SessionEnd::kExpired].Value() == 1; }));
}

TEST_P(Saves, OneThatWorksOnWhileItIsSuspendedIsClosed) {
  if (gvisor()) GTEST_SKIP() << "All of gVisor is stopped, and the host sees no process in it.";
  const Sleeper sleeper;
  Print("(" + sleeper.command() + "; while :; do :; done) &");
  const pid_t sleep = sleeper.Await();
  const std::vector<pid_t> all = Descendants(getpid());
  Renew(MODE_FROZEN);
  // It is answered once the init has suspended them.
  ASSERT_OK(SyncWait(workspace::List(*session()->guest(), "")));
  // As a timer of the job's own could.
  for (const pid_t process : all) kill(process, SIGCONT);
  kill(sleep, SIGKILL);
  EXPECT_TRUE(
      Eventually([&] { return Renew(MODE_FROZEN).reports(0).condition() == CONDITION_ENDED; }));
}

TEST_P(Saves, AParkedSandboxGivesWayToASessionOrAJob) {
  Park();
  OpenAndRun("two");
  ASSERT_OK(Open("two"));
  EXPECT_EQ(metrics_.sessions.Value(), 2);
  OpenAndRun("three");
  Use("one");
  EXPECT_THAT(Reopen(2), FailsWith(StatusCode::kFailedPrecondition, "ended"));

  Restart({.slots = 1, .sessions = 1, .memory_bytes = 600 << 20});
  OpenAndRun("one");
  Park();
  job::v1::Job impossible = Shell("true");
  impossible.mutable_limits()->set_memory_bytes(1 << 30);
  EXPECT_THAT(TryRun(impossible), FailsWith(StatusCode::kInvalidArgument, "memory"));
  EXPECT_EQ(Condition(), CONDITION_ALIVE);
  EXPECT_EQ(OutputOf("echo ran"), "ran\n");
  EXPECT_EQ(Condition(), CONDITION_ENDED);
}

TEST_P(Saves, AStoppingExecutorServesAndThenWaitsForItsSessionsToBeParked) {
  EXPECT_TRUE(Handover(executor_->sessions(), absl::Hours(1)).IsUnderWay());
  EXPECT_FALSE(Renew().draining());

  Handover handover(executor_->sessions(), absl::ZeroDuration());
  EXPECT_TRUE(handover.IsUnderWay());
  EXPECT_TRUE(Renew().draining());
  EXPECT_THAT(SyncWait(service_->ReserveSession(Addressed<ReserveSessionRequest>())),
              FailsWith(StatusCode::kAborted, "stopping"));
  EXPECT_THAT(Open(OpenRequest()), FailsWith(StatusCode::kAborted, "stopping"));
  Park();
  EXPECT_FALSE(handover.IsUnderWay());
}

FOR_LAUNCHERS(Saves, LauncherKind::kNamespaces, GvisorKind());

}  // namespace
}  // namespace tollbox::executor
