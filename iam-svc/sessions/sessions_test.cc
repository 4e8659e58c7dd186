#include "iam-svc/sessions/sessions.h"

#include <atomic>

#include "iam-svc/keys/grant.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/testing/session_fixture.h"

namespace tollbox::iam {
namespace {

using namespace session::v1;
using job::v1::Caller;
using test::Must;
using testing::ElementsAre;
using testing::IsEmpty;

TEST_F(SessionStore, OnlyItsOwnerOrItsTokenFindsASession) {
  const std::string token = Start("a", alice_, "0xA1");
  const std::string other_token = Start("b", bob_);
  const std::string unowned_token = Start("c", FromAddress("192.0.2.1"));
  EXPECT_EQ(Find(WithPayer("0xa1"), "a").id(), "a");
  EXPECT_EQ(Find(bob_, "", token).id(), "a");
  EXPECT_EQ(Find(bob_, "", "", "0xA1").id(), "b");
  EXPECT_EQ(Find(bob_, "a").id(), "");
  EXPECT_EQ(Find(alice_, "a", other_token).id(), "");
  EXPECT_EQ(Find(FromAddress("192.0.2.1"), "c").id(), "");
  EXPECT_EQ(Find({}, "c", unowned_token).id(), "c");
  EXPECT_EQ(Find(alice_, std::string("a\0", 2), token).id(), "");
  EXPECT_EQ(Select("SELECT count(*) AS answer FROM session_tokens WHERE length(hash) = 32"), "3");
}

TEST_F(SessionStore, ALabelNeverReachesASessionThatHasAnother) {
  const std::string token = Start("hers", alice_, "Alice");
  Start("his", alice_, "bob");
  EXPECT_EQ(Find(alice_, "", "", "alice").id(), "hers");
  EXPECT_EQ(Find(alice_, "", "", "carol").id(), "");
  EXPECT_EQ(Find(alice_, "hers", "", "bob").id(), "");
  EXPECT_EQ(Find({}, "", token, "bob").id(), "");
  EXPECT_EQ(Find({}, "", token, "anon").id(), "hers");

  Start("unlabelled", alice_, "anon");
  EXPECT_EQ(Find(alice_, "", "", "carol").id(), "unlabelled");
  End("hers", STATE_STOPPED);
  EXPECT_EQ(Find(alice_, "", "", "alice").id(), "hers");
}

TEST_F(SessionStore, ACallNeverSlipsIntoAnOlderSession) {
  Start("old", alice_, "work");
  Extend("old", "more", absl::Hours(1));
  Start("new", alice_, "work");
  Admit("starting", alice_, "work");
  Serve("new", absl::Minutes(15));
  for (const char* label : {"", "anon", "work"}) {
    EXPECT_EQ(Find(alice_, "", "", label).id(), "new");
    EXPECT_EQ(Find(alice_, "", "", label).state(), STATE_EXPIRED);
  }
}

TEST_F(SessionStore, ASessionThatCannotBeBroughtBackRefundsItsNewestPurchases) {
  Start("a", alice_);
  Extend("a", "second", absl::Minutes(30));
  Extend("a", "third", absl::Hours(1));
  Serve("a", absl::Minutes(25));
  now_ += absl::Hours(24);
  EXPECT_EQ(Observe("a", SANDBOX_STATE_LOST), STATE_PAUSED);
  FinishResumeRequest failure;
  failure.set_session_id("a");
  failure.mutable_placement()->set_epoch(BeginResume("a").session().epoch());
  failure.set_unreadable(true);
  Call(sessions::FinishResume, failure);
  EXPECT_THAT(Refunds(), IsEmpty());

  now_ += absl::Hours(30 * 24);
  EXPECT_EQ(Find(alice_, "a").state(), STATE_LOST);
  EXPECT_THAT(Refunds(), ElementsAre("second: 20m of 30m", "third: 1h of 1h"));
  ReportSessionsRequest report;
  report.add_refunded_job_ids("second");
  Report(report);
  End("a", STATE_STOPPED);
  Sweep();
  EXPECT_THAT(Refunds(), ElementsAre("third: 1h of 1h"));
}

TEST_F(SessionStore, APausedSessionKeepsItsPlaceAndIsListed) {
  for (const char* id : {"a", "b", "c"}) Start(id, alice_);
  Save("c", 10, PAUSE_BY_OWNER);
  now_ += absl::Hours(24);
  EXPECT_FALSE(Admit("d", alice_));
  EXPECT_EQ(Find(alice_, "").state(), STATE_PAUSED);
  EXPECT_EQ(Call(sessions::List, ListSessionsRequest()).sessions_size(), 3);
  now_ += absl::Hours(6 * 24);
  EXPECT_EQ(Call(sessions::List, ListSessionsRequest()).sessions_size(), 2);
  EXPECT_TRUE(Admit("d", alice_));
}

TEST_F(SessionStore, ItsVariablesAreKeptOnlyUntilItEnds) {
  (*terms_.mutable_environment())["TOKEN"] = "hunter2";
  (*terms_.mutable_metadata())["team"] = "red";
  EXPECT_EQ(Admit(Admission("a", alice_)).session().terms().environment().at("TOKEN"), "hunter2");
  Start("a", alice_);
  End("a", STATE_STOPPED);
  EXPECT_EQ(Find(alice_, "a").terms().metadata().at("team"), "red");
  EXPECT_EQ(Select("SELECT position('hunter2' IN terms) AS answer FROM sessions"), "0");
}

TEST_F(SessionStore, APortKeepsItsPublicNameAndItsLatestPrivateOnes) {
  Start("session", alice_);
  const auto open = [&](int port, const std::string& name) {
    OpenPortRequest request;
    request.set_session_id("session");
    request.set_job_id("job " + name);
    request.set_port(port);
    request.set_name(name);
    return Call(sessions::OpenPort, request).session();
  };
  const auto find = [&](const std::string& name) {
    FindPortRequest request;
    request.set_name(name);
    return Call(sessions::FindPort, request);
  };
  EXPECT_TRUE(open(80, "80-session").isolation().ports());
  for (int i = 0; i < 64; ++i) open(80, absl::StrCat("80-", i));
  open(81, "81-other");
  EXPECT_FALSE(find("80-0").has_session());
  EXPECT_EQ(find("80-1").session().id(), "session");
  EXPECT_EQ(find("80-SESSION").job_id(), "job 80-63");

  ClosePortRequest closing;
  closing.set_session_id("session");
  closing.set_port(80);
  EXPECT_TRUE(Call(sessions::ClosePort, closing).was_open());
  EXPECT_FALSE(Call(sessions::ClosePort, closing).was_open());
  EXPECT_FALSE(find("80-session").has_session());
  EXPECT_EQ(find("81-other").port(), 81);

  Save("session", 10, PAUSE_BY_OWNER);
  const job::v1::Isolation isolation = Resume("session", "another run").isolation();
  EXPECT_TRUE(isolation.ports() && isolation.network());
  EXPECT_EQ(isolation.launcher(), "another run");
}

TEST_F(SessionStore, ThePatrolSharesOutRenewalsAndRepeatsClosings) {
  Start("a", alice_);
  EXPECT_EQ(Patrol().sessions(0).sandbox_plan(), SANDBOX_PLAN_KEEP);
  EXPECT_THAT(Patrol().sessions(), IsEmpty());
  End("a", STATE_STOPPED);
  for (int round = 0; round < 2; ++round)
    EXPECT_EQ(Patrol().sessions(0).sandbox_plan(), SANDBOX_PLAN_CLOSE);
  Observe("a", SANDBOX_STATE_ENDED);
  EXPECT_THAT(Patrol().sessions(), IsEmpty());
}

TEST_F(SessionStore, TheCapHoldsInARaceAndPlacesComeBack) {
  std::atomic<int> admitted = 0;
  AtOnce(12, [&](int i) { admitted += Admit(std::to_string(i), alice_) ? 1 : 0; });
  EXPECT_EQ(admitted, 3);
  EXPECT_TRUE(Admit("b", bob_));
  const std::string holder = Select("SELECT min(id) AS answer FROM sessions");
  EXPECT_TRUE(Admit(holder, alice_));
  AbandonSessionRequest abandonment;
  abandonment.set_session_id(holder);
  abandonment.mutable_placement()->set_epoch(1);
  Call(sessions::Abandon, abandonment);
  EXPECT_TRUE(Admit("next", alice_));
  EXPECT_FALSE(Admit("late", alice_));
  now_ += absl::Minutes(5);
  EXPECT_TRUE(Admit("late", alice_));
}

TEST_F(SessionStore, AJobExtendsOnceAndOldSessionsAreForgotten) {
  const std::string token = Start("a", alice_);
  for (const char* job : {"first", "first", "second"}) Extend("a", job, absl::Minutes(1));
  EXPECT_EQ(Find(alice_, "a").expire_time().seconds(),
            absl::ToUnixSeconds(now_) + 17 * int64_t{60});

  Serve("a", absl::Minutes(17));
  now_ += absl::Hours(8 * 24);
  EXPECT_EQ(Observe("a", SANDBOX_STATE_ENDED), STATE_EXPIRED);
  Sweep();
  EXPECT_EQ(Find(alice_, "a", token).id(), "");
}

TEST_F(SessionStore, ASessionGoesWithItsKey) {
  v1::CreateKeyRequest creation;
  creation.mutable_grant()->set_name("team");
  creation.mutable_grant()->set_billing(job::v1::BILLING_INTERNAL);
  const Caller owner = CallerOf(Must(SyncWait(replica_.access.CreateKey(creation))).key());
  const std::string token = Start("a", owner);
  EXPECT_EQ(Find(WithKey("team"), "a").id(), "");
  EXPECT_EQ(Find({}, "a", token).owner().billing(), job::v1::BILLING_INTERNAL);

  v1::RevokeKeyRequest revocation;
  revocation.set_key_id(owner.key_id());
  Must(SyncWait(replica_.access.RevokeKey(revocation)));
  EXPECT_EQ(Find({}, "a", token).state(), STATE_KILLED);
  EXPECT_EQ(Call(sessions::List, ListSessionsRequest()).sessions_size(), 1);
  Patrol();
  EXPECT_EQ(Call(sessions::List, ListSessionsRequest()).sessions_size(), 0);
}

}  // namespace
}  // namespace tollbox::iam
