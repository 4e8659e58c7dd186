#include "iam-svc/sessions/sessions.h"

#include <atomic>

#include "common/rpc/time.h"
#include "iam-svc/keys/grant.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/testing/iam_fixture.h"

namespace tollbox::iam {
namespace {

using namespace session::v1;
using job::v1::Caller;
using test::Must;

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
    return !Call(sessions::Admit, request, 3).has_refusal();
  }
  // Gives a token.
  std::string Start(const std::string& id, const Caller& caller, const std::string& label = "") {
    EXPECT_TRUE(Admit(id, caller, label));
    ActivateSessionRequest activation;
    activation.set_session_id(id);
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

TEST_F(SessionStore, ALabelChoosesAmongTheActiveAndOtherwiseTheNewestIsMeant) {
  Start("old", alice_, "Work");
  Start("middle", alice_, "anon");
  Start("new", alice_);
  EXPECT_EQ(Find(alice_, "", "", "work").id(), "old");
  EXPECT_EQ(Find(alice_, "", "", "anon").id(), "new");
  EXPECT_EQ(End("old", STATE_STOPPED), STATE_STOPPED);
  EXPECT_EQ(End("old", STATE_LOST), STATE_STOPPED);
  EXPECT_EQ(Find(alice_, "", "", "work").id(), "new");
  now_ += absl::Minutes(15);
  EXPECT_EQ(Find(alice_, "").id(), "");
  EXPECT_EQ(End("new", STATE_LOST), STATE_EXPIRED);
}

TEST_F(SessionStore, TheCapHoldsInARaceAndPlacesComeBack) {
  std::atomic<int> admitted = 0;
  AtOnce(12, [&](int i) { admitted += Admit(std::to_string(i), alice_) ? 1 : 0; });
  EXPECT_EQ(admitted, 3);
  EXPECT_TRUE(Admit("b", bob_));
  const std::string holder = Select("SELECT min(id) AS answer FROM sessions");
  EXPECT_TRUE(Admit(holder, alice_));
  End(holder, STATE_STOPPED);
  EXPECT_TRUE(Admit("next", alice_));
  EXPECT_FALSE(Admit("late", alice_));
  now_ += absl::Minutes(5);
  EXPECT_TRUE(Admit("late", alice_));
}

TEST_F(SessionStore, AJobExtendsOnceAndOldSessionsAreForgotten) {
  const std::string token = Start("a", alice_);
  ExtendSessionRequest request;
  request.set_session_id("a");
  request.mutable_ttl()->set_seconds(60);
  for (const char* job : {"first", "first", "second"}) {
    request.set_job_id(job);
    Call(sessions::Extend, request);
  }
  EXPECT_EQ(Find(alice_, "a").expire_time().seconds(),
            absl::ToUnixSeconds(now_) + 17 * int64_t{60});

  now_ += absl::Hours(8 * 24);
  Must(replica_.database->Transact(
      [&](postgres::Transaction& sql) { return sessions::DeleteExpired(sql, now_); }));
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
  End("a", STATE_KILLED);
  EXPECT_EQ(Call(sessions::List, ListSessionsRequest()).sessions_size(), 0);
}

}  // namespace
}  // namespace tollbox::iam
