#include "iam-svc/sessions/snapshots.h"

#include <atomic>

#include "iam-svc/testing/session_fixture.h"

namespace tollbox::iam {
namespace {

using namespace session::v1;
using testing::ElementsAre;
using testing::IsEmpty;

class Snapshots : public SessionStore {
 protected:
  Snapshots() { Start("origin", alice_); }

  BeginSnapshotResponse Begin(const std::string& job_id, int64_t bytes) {
    BeginSnapshotRequest request;
    request.set_session_id("origin");
    request.set_job_id(job_id);
    request.set_bytes(bytes);
    *request.mutable_quotas() = quotas_;
    return Call(sessions::BeginSnapshot, request);
  }
  // Gives the id of the one that stands.
  std::string Commit(const std::string& id, int64_t bytes) {
    CommitSnapshotRequest request;
    request.set_snapshot_id(id);
    request.set_digest("sha256:" + id);
    *request.mutable_manifest() = OneChunk(id, 1, bytes);
    return Call(sessions::CommitSnapshot, request).snapshot().id();
  }
  std::string Take(const std::string& job_id, int64_t bytes) {
    return Commit(Begin(job_id, bytes).snapshot().id(), bytes);
  }
  void Delete(const std::string& id) {
    DeleteSnapshotRequest request;
    request.set_snapshot_id(id);
    Call(sessions::DeleteSnapshot, request);
  }
  std::vector<std::string> IdsOf(const Caller& owner) {
    FindSnapshotsRequest request;
    *request.mutable_owner() = owner;
    const FindSnapshotsResponse found = Call(sessions::FindSnapshots, request);
    std::vector<std::string> ids;
    for (const Snapshot& snapshot : found.snapshots()) ids.push_back(snapshot.id());
    return ids;
  }
  AdmitSessionResponse Fork(const std::string& id, const Caller& caller, const std::string& from) {
    AdmitSessionRequest request = Admission(id, caller);
    request.set_snapshot_id(from);
    return Admit(request);
  }
};

TEST_F(Snapshots, TheFirstCommitOfAJobStandsAndOtherAttemptsArePurged) {
  const std::string slow = Begin("job", 10).snapshot().id();
  const std::string lapsed = Begin("another job", 10).snapshot().id();
  const std::string fast = Take("job", 10);
  EXPECT_EQ(Commit(slow, 10), fast);
  EXPECT_EQ(Commit(fast, 10), fast);
  EXPECT_EQ(Begin("job", 10).snapshot().digest(), "sha256:" + fast);
  EXPECT_THAT(Patrol().spent_holders(), ElementsAre(slow));
  ReportEmptied(slow);

  now_ += absl::Hours(1);
  EXPECT_EQ(Commit(lapsed, 10), "");
  EXPECT_THAT(Patrol().spent_holders(), ElementsAre(lapsed));
  EXPECT_THAT(IdsOf(alice_), ElementsAre(fast));
}

TEST_F(Snapshots, OnlyItsOwnerFindsOneAndOnlyForAWeek) {
  const std::string older = Take("first", 10), newer = Take("second", 10);
  EXPECT_THAT(IdsOf(alice_), ElementsAre(newer, older));
  EXPECT_THAT(IdsOf(bob_), IsEmpty());
  const job::v1::Problem for_none = Fork("fork", bob_, std::string("a\0", 2)).refusal();
  EXPECT_EQ(for_none.status(), 404);
  EXPECT_EQ(Fork("fork", bob_, older).refusal().DebugString(), for_none.DebugString());
  now_ += absl::Hours(7 * 24);
  EXPECT_THAT(IdsOf(alice_), IsEmpty());
  EXPECT_EQ(Fork("fork", alice_, older).refusal().status(), 404);
}

TEST_F(Snapshots, ADeletedOneStaysAndCountsWhileAForkNeedsIt) {
  quotas_.set_each_caller(100);
  const std::string id = Take("job", 60);
  EXPECT_EQ(Fork("fork", alice_, id).manifest().chunks(0).holder(), id);
  Delete(id);
  EXPECT_THAT(IdsOf(alice_), IsEmpty());
  EXPECT_EQ(Fork("late", alice_, id).refusal().code(), "not_found");
  EXPECT_FALSE(Fork("fork", alice_, id).has_refusal());
  Start("fork", alice_);
  EXPECT_EQ(Observe("fork", SANDBOX_STATE_LOST), STATE_PAUSED);
  EXPECT_EQ(BeginResume("fork").manifest().chunks(0).holder(), id);
  EXPECT_THAT(Patrol().spent_holders(), IsEmpty());
  EXPECT_EQ(Begin("next", 60).refusal().code(), "store_quota");

  End("fork", STATE_STOPPED);
  EXPECT_FALSE(Begin("next", 60).has_refusal());
  EXPECT_THAT(Patrol().spent_holders(), ElementsAre(id));
}

TEST_F(Snapshots, ShareTheStoreWithSessionsWhichKeepTheirRoomWhilePaused) {
  quotas_.set_each_caller(100);
  quotas_.set_all_callers(170);
  terms_.set_room_bytes(60);
  Start("a", alice_);
  Save("a", 10, PAUSE_BY_OWNER);
  EXPECT_EQ(Admit(Admission("b", alice_)).refusal().code(), "store_quota");
  Take("fits", 40);
  EXPECT_EQ(Begin("job", 1).refusal().status(), 429);

  std::atomic<int> admitted = 0;
  AtOnce(6, [&](int i) {
    const auto refusal =
        Admit(Admission(absl::StrCat(i), WithPayer(absl::StrCat("0x", i)))).refusal();
    EXPECT_THAT(refusal.code(), testing::AnyOf("", "store_full"));
    admitted += refusal.code().empty() ? 1 : 0;
  });
  EXPECT_EQ(admitted, 1);
  EXPECT_EQ(Resume("a", "first run").state(), STATE_ACTIVE);
}

}  // namespace
}  // namespace tollbox::iam
