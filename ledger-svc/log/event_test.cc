#include "ledger-svc/testing/ledger_fixture.h"

namespace tollbox::ledger {
namespace {

using test::FailsWith;
using test::Must;

class EventTest : public LedgerTest {
 protected:
  EventTest() {
    event_.set_event_id("event-1");
    event_.set_job_id("job-1");
    event_.mutable_caller()->set_key_id("key_1");
    event_.mutable_caller()->set_agent_id("a label");
  }

  absl::StatusOr<std::string> Append() {
    const auto appended = SyncWait(replica_.service.AppendEvent(event_));
    if (!appended.ok()) return appended.status();
    return Must(replica_.Prove(appended->proof_hash())).receipt();
  }

  v1::AppendEventRequest event_;
};

TEST_F(EventTest, ADenialIsLoggedOnceAndOnlyTheIndexSaysWhoAsked) {
  v1::Refusal& denial = *event_.mutable_denial();
  denial.set_operation("exec");
  denial.set_code("denied");
  denial.set_omitted_before(3);
  denial.mutable_decision()->set_rule("checks.risk");
  job::v1::CheckResult& check = *denial.mutable_decision()->add_checks();
  check.set_name("risk");
  check.set_verdict(job::v1::CHECK_VERDICT_DENY);
  for (int repeat = 0; repeat < 2; ++repeat, now_ += absl::Seconds(1)) {
    EXPECT_EQ(Must(Append()),
              R"({"code":"denied","decision":{"checks":[{"name":"risk","verdict":"deny"}],)"
              R"("policy":null,"rule":"checks.risk","verdict":"deny"},"eventId":"event-1",)"
              R"("kind":"denial","omittedBefore":3,"operation":"exec",)"
              R"("time":"2027-01-15T08:00:00.120Z","v":1})");
  }
  EXPECT_EQ(Select("SELECT string_agg(concat_ws(' ', kind, key_id, agent_id, job_id), ',') "
                   "AS answer FROM events"),
            "denial key_1 a label job-1");
}

TEST_F(EventTest, AnAdminEntryNamesTheActionAndNotItsTarget) {
  event_.mutable_admin()->set_action("RevokeKey");
  event_.mutable_admin()->set_target("key_2");
  EXPECT_EQ(Must(Append()), R"({"action":"RevokeKey","eventId":"event-1","kind":"admin",)"
                            R"("time":"2027-01-15T08:00:00.120Z","v":1})");
  EXPECT_EQ(Select("SELECT target AS answer FROM events"), "key_2");
}

TEST_F(EventTest, AnEventOfNoKindIsRefused) {
  EXPECT_THAT(Append(), FailsWith(absl::StatusCode::kInvalidArgument, "operation"));
}

}  // namespace
}  // namespace tollbox::ledger
