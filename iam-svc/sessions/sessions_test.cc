#include "iam-svc/sessions/sessions.h"

#include <absl/strings/str_cat.h>

#include <atomic>
#include <set>

#include "common/rpc/time.h"
#include "iam-svc/keys/grant.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/testing/iam_fixture.h"

namespace tollbox::iam {
namespace {

using namespace session::v1;
using job::v1::Caller;
using test::Must;
using testing::ElementsAre;
using testing::IsEmpty;

class SessionStore : public IamTest {
 protected:
  template <typename Request>
  auto Call(auto step, const Request& request, auto... more) {
    return Must(SyncWait(replica_.store.Transact([&](postgres::Transaction& sql, absl::Time now) {
      return step(sql, request, now, more...);
    })));
  }

  bool Admit(const std::string& id, const Caller& caller, const std::string& label = "") {
    AdmitSessionRequest request;
    request.set_session_id(id);
    *request.mutable_caller() = caller;
    request.set_label(label);
    request.set_epoch(1);
    return !Call(sessions::Admit, request, 3).has_refusal();
  }
  // Gives a token.
  std::string Start(const std::string& id, const Caller& caller, const std::string& label = "") {
    EXPECT_TRUE(Admit(id, caller, label));
    ActivateSessionRequest activation;
    activation.set_session_id(id);
    activation.mutable_placement()->set_epoch(1);
    *activation.mutable_ttl() = rpc::ToProto(absl::Minutes(15));
    Call(sessions::Activate, activation);
    IssueTokenRequest issue;
    issue.set_session_id(id);
    return Call(sessions::IssueToken, issue).token();
  }
  Session Find(const Caller& caller, const std::string& id, const std::string& token = "",
               const std::string& label = "") {
    FindSessionRequest request;
    *request.mutable_caller() = caller;
    request.set_session_id(id);
    request.set_token(token);
    request.set_label(label);
    return Call(sessions::Find, request).session();
  }
  State End(const std::string& id, State state) {
    EndSessionRequest request;
    request.set_session_id(id);
    request.set_state(state);
    return Call(sessions::End, request).session().state();
  }
  void Extend(const std::string& id, const std::string& job_id, absl::Duration ttl) {
    ExtendSessionRequest request;
    request.set_session_id(id);
    request.set_job_id(job_id);
    *request.mutable_ttl() = rpc::ToProto(ttl);
    Call(sessions::Extend, request);
  }
  State Observe(const std::string& id, SandboxState sandbox) {
    ReportSessionsRequest request;
    Observation& observation = *request.add_observations();
    observation.set_session_id(id);
    observation.set_epoch(1);
    observation.set_sandbox(sandbox);
    return Call(sessions::Report, request).sessions(0).state();
  }
  PatrolSessionsResponse Patrol() { return Call(sessions::Patrol, PatrolSessionsRequest()); }
  // Each as "job: unused of bought".
  std::set<std::string> Refunds() {
    std::set<std::string> refunds;
    const PatrolSessionsResponse due = Patrol();
    for (const UnusedTime& time : due.refunds()) {
      refunds.insert(absl::StrCat(time.job_id(), ": ", rpc::FromProto(time.unused()), " of ",
                                  rpc::FromProto(time.bought())));
    }
    return refunds;
  }
  void Sweep() {
    Must(replica_.database->Transact(
        [&](postgres::Transaction& sql) { return sessions::DeleteExpired(sql, now_); }));
  }

  Replica replica_{*this, {}};
  const Caller alice_ = WithPayer("0xA1"), bob_ = WithPayer("0xB0");
};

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
  now_ += absl::Minutes(15);
  for (const char* label : {"", "anon", "work"}) {
    EXPECT_EQ(Find(alice_, "", "", label).id(), "new");
    EXPECT_EQ(Find(alice_, "", "", label).state(), STATE_EXPIRED);
  }
}

TEST_F(SessionStore, EachPurchaseGetsBackWhatWasLeftOfItHoweverLateTheLossIsNoticed) {
  Start("a", alice_);
  Extend("a", "second", absl::Minutes(30));
  Extend("a", "third", absl::Hours(1));
  now_ += absl::Minutes(25);
  Observe("a", SANDBOX_STATE_ALIVE);
  now_ += absl::Hours(30 * 24);
  Sweep();
  EXPECT_THAT(Refunds(), IsEmpty());

  EXPECT_EQ(Observe("a", SANDBOX_STATE_LOST), STATE_LOST);
  Sweep();
  EXPECT_THAT(Refunds(), ElementsAre("second: 20m of 30m", "third: 1h of 1h"));
  ReportSessionsRequest report;
  report.add_refunded_job_ids("second");
  Call(sessions::Report, report);
  Observe("a", SANDBOX_STATE_LOST);
  EXPECT_THAT(Refunds(), ElementsAre("third: 1h of 1h"));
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
