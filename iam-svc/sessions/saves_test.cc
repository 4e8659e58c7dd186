#include "iam-svc/sessions/saves.h"

#include <atomic>

#include "iam-svc/testing/session_fixture.h"

namespace tollbox::iam {
namespace {

using namespace session::v1;
using testing::ElementsAre;
using testing::IsEmpty;

class SessionSaves : public SessionStore {
 protected:
  SessionSaves() { Start("a", alice_); }

  Session NoteChange() {
    NoteChangeRequest request;
    request.set_session_id("a");
    request.set_epoch(EpochOf("a"));
    return Call(sessions::NoteChange, request).session();
  }
  bool Commit(const CommitSaveRequest& request) {
    return Call(sessions::CommitSave, request).committed();
  }
};

TEST_F(SessionSaves, AChangedSessionIsWatchedCloselyUntilItIsSaved) {
  Patrol();
  NoteChange();
  now_ += absl::Seconds(2);
  EXPECT_EQ(Patrol().sessions_size(), 1);
  EXPECT_THAT(Report("a", SANDBOX_STATE_ALIVE).unsaved_ids(), ElementsAre("a"));
  Save("a", 10);
  EXPECT_THAT(Report("a", SANDBOX_STATE_ALIVE).unsaved_ids(), IsEmpty());
  now_ += absl::Seconds(2);
  EXPECT_THAT(Patrol().sessions(), IsEmpty());
}

TEST_F(SessionSaves, OnlyTheNewestCommitsAndARepeatIsToldTheTruth) {
  const CommitSaveRequest overtaken = BeginSave("a", 10);
  now_ += absl::Seconds(15);
  const CommitSaveRequest second = BeginSave("a", 20);
  EXPECT_FALSE(Commit(overtaken));
  EXPECT_TRUE(Commit(second));
  EXPECT_TRUE(Commit(second));

  CommitSaveRequest unchanged = BeginSave("a", 0, PAUSE_BY_OWNER);
  unchanged.clear_manifest();
  EXPECT_TRUE(Commit(unchanged));
  EXPECT_TRUE(Commit(second));
  EXPECT_FALSE(Commit(overtaken));
  const BeginResumeResponse resume = BeginResume("a");
  EXPECT_EQ(resume.manifest().chunks(0).save(), second.save());
  EXPECT_EQ(resume.session().saved_bytes(), 20);
}

TEST_F(SessionSaves, OneGatewayResumesItAndTheParkedSandboxBecomesAStray) {
  Save("a", 10, PAUSE_BY_SERVER);
  std::atomic<int> parked = 0;
  AtOnce(8, [&](int) {
    const BeginResumeResponse resume = BeginResume("a", /*by_owner=*/false);
    EXPECT_EQ(resume.begun(), resume.session().sandbox_plan() == SANDBOX_PLAN_PARK);
    parked += resume.begun() ? 1 : 0;
  });
  EXPECT_EQ(parked, 1);

  now_ += absl::Seconds(20);
  const PatrolSessionsResponse due = Patrol();
  ASSERT_EQ(due.strays_size(), 1);
  EXPECT_EQ(due.strays(0).placement().instance(), "first run");
  EXPECT_EQ(Resume("a", "second run", /*by_owner=*/false).epoch(), 3);
  EXPECT_TRUE(NoteChange().resumed_unasked());
  EXPECT_FALSE(NoteChange().resumed_unasked());

  now_ += absl::Seconds(5);
  EXPECT_EQ(Patrol().strays_size(), 1);
  ReportSessionsRequest report;
  *report.add_closed_strays() = due.strays(0);
  Report(report);
  now_ += absl::Seconds(5);
  EXPECT_THAT(Patrol().strays(), IsEmpty());
}

TEST_F(SessionSaves, AResumeWithTooLittleTimeIsRefusedUntilItIsExtended) {
  Serve("a", absl::Minutes(14));
  Save("a", 10, PAUSE_BY_OWNER);
  EXPECT_EQ(BeginResume("a").refusal().code(), "no_time_left");
  Extend("a", "more", absl::Minutes(5));
  EXPECT_EQ(rpc::FromProto(Resume("a", "first run").time_left()), absl::Minutes(5));
}

TEST_F(SessionSaves, ItsObjectsGoOnceNothingCanWriteMore) {
  BeginSave("a", 10);
  End("a", STATE_STOPPED);
  EXPECT_THAT(Patrol().spent_holders(), IsEmpty());
  Observe("a", SANDBOX_STATE_ENDED);
  EXPECT_THAT(Patrol().spent_holders(), IsEmpty());
  now_ += absl::Seconds(15);
  EXPECT_THAT(Patrol().spent_holders(), ElementsAre("a"));
  EXPECT_THAT(Patrol().spent_holders(), IsEmpty());

  now_ += absl::Hours(30 * 24);
  Sweep();
  EXPECT_THAT(Patrol().spent_holders(), ElementsAre("a"));
  ReportEmptied("a");
  Sweep();
  EXPECT_EQ(Select("SELECT count(*) AS answer FROM sessions"), "0");
}

}  // namespace
}  // namespace tollbox::iam
