#include "ledger-svc/index/retention.h"

#include "ledger-svc/index/private_index.h"
#include "ledger-svc/index/read_services.h"
#include "ledger-svc/testing/ledger_fixture.h"

namespace tollbox::ledger {
namespace {

using test::Must;

class RetentionTest : public LedgerTest {
 protected:
  std::string RunJob(const char* id, const char* key, int64_t amount) {
    v1::AppendJobRequest job = SampleJob(id);
    job.mutable_caller()->set_key_id(key);
    job.mutable_receipt()->mutable_payment()->set_amount(amount);
    return Must(replica_.Append(job)).job().proof_hash();
  }

  void Deny(const char* id, const char* key) {
    v1::AppendEventRequest event;
    event.set_event_id(id);
    event.set_request_id(id);
    event.mutable_denial()->set_operation("exec");
    event.mutable_denial()->set_code("denied");
    event.mutable_caller()->set_key_id(key);
    ASSERT_OK(SyncWait(replica_.ledger->AppendEvent(event)));
  }

  void Settle(const char* id) {
    ASSERT_OK(SyncWait(replica_.ledger->AppendSettlement(SampleSettlement(id, id))));
  }

  void Refund(const char* id) {
    v1::AppendRefundRequest refund;
    refund.set_job_id(id);
    refund.set_amount(10000);
    refund.set_recipient("0xPayer");
    refund.set_reference("0xback");
    ASSERT_OK(SyncWait(replica_.ledger->AppendRefund(refund)));
  }

  void PruneUntilNow() {
    history::v1::PruneHistoryRequest request;
    request.mutable_before()->set_seconds(absl::ToUnixSeconds(now_) + 1);
    do {
      const auto page = Must(Flatten(database_->Transact(
          [&](postgres::Transaction& sql) { return retention::Prune(sql, request); })));
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
  }

  history::v1::GetRevenueResponse Revenue() {
    return Must(database_->Transact(
        [](postgres::Transaction& sql) { return private_index::Revenue(sql, {}); }));
  }

  std::string Indexed() {
    return Select(R"(
        SELECT string_agg(id, ' ' ORDER BY id) AS answer
        FROM (SELECT job_id AS id FROM jobs UNION ALL SELECT request_id FROM events) AS ids)");
  }
};

TEST_F(RetentionTest, WhatHadNeitherKeyNorPaymentExpiresAndItsReceiptStays) {
  const std::string proof_hash = RunJob("free", "", 0);
  RunJob("keyed", "key_1", 0);
  RunJob("paid", "", 10000);
  Deny("stranger", "");
  Deny("staff", "key_1");

  now_ += Ledger::Options().anonymous_ttl - absl::Seconds(1);
  replica_.ledger->Sweep();
  EXPECT_EQ(Indexed(), "free keyed paid staff stranger");
  now_ += absl::Seconds(1);
  replica_.ledger->Sweep();
  EXPECT_EQ(Indexed(), "keyed paid staff");
  EXPECT_OK(Verify(proof_hash));
  StatsService stats(*database_);
  EXPECT_EQ(Must(SyncWait(stats.GetStats({}))).executions(), 3);
}

TEST_F(RetentionTest, PruningLeavesEachDaysRevenueAsItWas) {
  for (const char* id : {"kept", "refunded", "later"}) {
    RunJob(id, "", 10000);
    Settle(id);
    now_ += absl::Hours(13);
  }
  Settle("lost");
  Refund("refunded");
  Deny("staff", "key_1");
  const std::string before = Revenue().SerializeAsString();

  for (int round = 0; round < 2; ++round) {
    PruneUntilNow();
    EXPECT_EQ(Revenue().SerializeAsString(), before);
  }
  EXPECT_EQ(Indexed(), "");
  EXPECT_EQ(Select("SELECT string_agg(job_id, ' ' ORDER BY job_id) AS answer FROM settled_jobs"),
            "lost refunded");

  Refund("later");
  Refund("lost");
  const history::v1::Revenue last = *Revenue().rows().rbegin();
  EXPECT_EQ(last.protocol(), "x402");
  EXPECT_EQ(last.refunded(), 30000);
}

TEST_F(RetentionTest, PagesGetPastRowsThatStay) {
  ASSERT_OK(Execute(R"(
      INSERT INTO events (entry_index, time, kind, action)
      SELECT n, '2020-01-01'::timestamptz + n / 3 * interval '1 ms',
             CASE WHEN n <= 4500 THEN 'admin' ELSE 'denial' END, 'exec'
      FROM generate_series(1, 7000) AS n)"));
  PruneUntilNow();
  EXPECT_EQ(Select("SELECT count(*) AS answer FROM events"), "4500");
}

}  // namespace
}  // namespace tollbox::ledger
