#include "ledger-svc/log/fork_guard.h"

#include "common/async/periodic.h"
#include "common/files/files.h"
#include "ledger-svc/testing/ledger_fixture.h"

namespace tollbox::ledger {
namespace {

using test::FailsWith;
using test::Must;
using enum absl::StatusCode;

class ForkGuardTest : public LedgerTest {
 protected:
  ForkGuardTest() { EXPECT_OK(Execute("DROP FUNCTION refuse_change CASCADE")); }

  Ledger::Options With(std::string_view file, std::optional<tlog::Checkpoint> known = {}) {
    Ledger::Options options = Options();
    options.fork_guard = {folder_.path() / file, std::move(known), absl::Milliseconds(100)};
    return options;
  }

  absl::Status Open(const LogKeys& keys, Ledger::Options options) {
    return Ledger::Open(*database_, keys, replica_.metrics, std::move(options)).status();
  }

  absl::Status Grow(Replica& replica, int count) {
    for (int i = 0; i < count; ++i) {
      ABSL_RETURN_IF_ERROR(replica.Append(SampleJob(absl::StrCat("job-", ++jobs_))).status());
    }
    return absl::OkStatus();
  }

  void BackUp() { EXPECT_OK(Execute("CREATE TABLE backup AS TABLE head")); }

  void Restore() {
    EXPECT_OK(Execute(R"(
        TRUNCATE jobs, results CASCADE; DELETE FROM head; INSERT INTO head TABLE backup;
        DELETE FROM entries WHERE index >= (SELECT size FROM head))"));
  }

  // Leaves 3 entries in the database, and a checkpoint of 5 in the file "a".
  void LoseEntries() {
    Replica writer(database_, key_, With("a"));
    ASSERT_OK(Grow(writer, 3));
    BackUp();
    ASSERT_OK(Grow(writer, 2));
    Restore();
  }

  const test::TemporaryFolder folder_;
  int jobs_ = 0;
};

TEST_F(ForkGuardTest, ALedgerWithNowhereToKeepItsCheckpointDoesNotOpen) {
  EXPECT_THAT(Open(key_, With("missing/a")), FailsWith(kFailedPrecondition, "checkpoint_file"));
}

TEST_F(ForkGuardTest, ACheckpointThatTheLogLeftBehindLongAgoIsNotEnough) {
  for (const char* file : {"a", "b"}) ASSERT_OK(Open(key_, With(file)));
  ASSERT_OK(Grow(replica_, 2));
  EXPECT_OK(Open(key_, With("a")));
  now_ += absl::Hours(1);
  ASSERT_OK(Grow(replica_, 1));
  EXPECT_THAT(Open(key_, With("b")), FailsWith(kFailedPrecondition, "only an old one"));
  EXPECT_OK(Open(key_, With("b", Checkpoint())));
}

TEST_F(ForkGuardTest, ARunningReplicaSignsNothingAfterARollback) {
  ASSERT_OK(Grow(replica_, 3));
  BackUp();
  ASSERT_OK(Grow(replica_, 2));
  Restore();

  EXPECT_THAT(Grow(replica_, 1), FailsWith(kDataLoss, "checkpoint of 5 entries"));
  EXPECT_THAT(replica_.ledger->CheckHealth(), FailsWith(kDataLoss, "refusing to fork"));
  EXPECT_EQ(replica_.metrics.rolled_back.Value(), 1);
  EXPECT_EQ(Checkpoint().size, 3);
}

TEST_F(ForkGuardTest, AnIdleReplicaRemembersWhatOthersSigned) {
  Replica idle(database_, key_, With("idle"));
  BackUp();
  ASSERT_OK(Grow(replica_, 2));
  ASSERT_OK(idle.ledger->CheckHealth());
  Restore();
  EXPECT_THAT(Grow(idle, 1), FailsWith(kDataLoss, "refusing to fork"));
}

TEST_F(ForkGuardTest, TheFileRefusesAShorterLogAndAnyOtherHistory) {
  LoseEntries();
  for (int size = 3; size <= 7; ++size) {
    EXPECT_THAT(Open(key_, With("a")), FailsWith(kFailedPrecondition, "refusing to fork")) << size;
    ASSERT_OK(Grow(replica_, 1));
  }
  EXPECT_THAT(Open(key_, With("a", Checkpoint())), FailsWith(kFailedPrecondition, "refusing"));
}

TEST_F(ForkGuardTest, AFileThatIsBehindAdmitsTheLog) {
  {
    Replica writer(database_, key_, With("a"));
    ASSERT_OK(Grow(writer, 3));
  }
  ASSERT_OK(Grow(replica_, 8));
  EXPECT_OK(Open(key_, With("a")));
  EXPECT_EQ(Must(files::Read(folder_.path() / "a")), Checkpoint().Body());
}

TEST_F(ForkGuardTest, WithNoFileItNeedsAKnownCheckpointOrAVoucher) {
  Replica first(database_, key_, With("a"));
  ASSERT_OK(Grow(first, 2));
  for (int tries = 0; tries < 2; ++tries) {
    EXPECT_THAT(Open(key_, With("b")), FailsWith(kFailedPrecondition, "may be an old backup"));
    // It has checked nothing itself, so its word is no good.
    ASSERT_OK(replica_.ledger->CheckHealth());
    EXPECT_EQ(Select("SELECT answered AS answer FROM vouches"), "0");
  }
  EXPECT_OK(Open(key_, With("b", Checkpoint())));

  const Periodic patrol([&] {
    EXPECT_OK(first.ledger->CheckHealth());
    return absl::Milliseconds(10);
  });
  Ledger::Options patient = With("c");
  patient.fork_guard.patience = absl::Minutes(1);
  EXPECT_OK(Open(key_, patient));
}

TEST_F(ForkGuardTest, ADamagedFileIsNoFreshStart) {
  for (const char* text : {"", "example.com/log\n5\n", "{}"}) {
    ASSERT_OK(files::WriteAtomically(folder_.path() / "a", text));
    EXPECT_THAT(Open(key_, With("a")), FailsWith(kFailedPrecondition, "not a checkpoint"));
  }
}

TEST_F(ForkGuardTest, OnlyANewOriginGoesOnFromALoss) {
  LoseEntries();
  const auto successor = [&](std::string_view origin, bool renames) {
    LogKeys keys(Must(tlog::SignerKey::Generate(origin)));
    keys.previous = key_.verifier();
    keys.renames = renames;
    return keys;
  };
  EXPECT_THAT(Open(successor("example.com/log", false), With("a")),
              FailsWith(kFailedPrecondition, "refusing to fork"));
  EXPECT_THAT(Open(successor("example.com/log2", false), With("a")),
              FailsWith(kFailedPrecondition, ""));
  EXPECT_EQ(Checkpoint().size, 3);

  const LogKeys renamed = successor("example.com/log2", true);
  ASSERT_OK(Open(renamed, With("a")));
  const std::string note = Must(SyncWait(replica_.ledger->LatestCheckpoint()));
  EXPECT_EQ(Must(tlog::OpenCheckpoint(note, renamed.current.verifier())).size, 4);
  EXPECT_OK(Open(renamed, With("a")));

  Restore();
  EXPECT_THAT(Open(renamed, With("a")), FailsWith(kFailedPrecondition, "refusing to fork"));
  EXPECT_THAT(Open(key_, With("a")), FailsWith(kFailedPrecondition, "may be an old backup"));
}

}  // namespace
}  // namespace tollbox::ledger
