#include <absl/strings/str_join.h>

#include "ledger-svc/index/private_index.h"
#include "ledger-svc/testing/ledger_fixture.h"
#include "libs/crypto/crypto.h"

namespace tollbox::ledger {
namespace {

using history::v1::SearchJobsRequest;
using test::FailsWith;
using test::Must;
using enum absl::StatusCode;

class SearchTest : public LedgerTest {
 protected:
  absl::StatusOr<history::v1::SearchJobsResponse> Search(const SearchJobsRequest& request) {
    return Must(
        database_->Transact([&](auto& sql) { return private_index::Search(sql, request); }));
  }

  // The ids on all pages.
  std::string Find(const std::function<void(SearchJobsRequest&)>& narrow) {
    SearchJobsRequest request;
    request.set_page_size(2);
    narrow(request);
    std::vector<std::string> ids;
    do {
      const auto page = Must(Search(request));
      for (const auto& job : page.jobs()) ids.push_back(job.job_id());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return absl::StrJoin(ids, " ");
  }

  std::string Settle(const v1::AppendSettlementRequest& settlement) {
    return Must(SyncWait(replica_.ledger->AppendSettlement(settlement))).hash;
  }
};

TEST_F(SearchTest, PagesMissNoJobThoughTimesAreEqualOrGoBack) {
  for (const char* id : {"a", "b", "c", "d"}) ASSERT_OK(replica_.Append(SampleJob(id)));
  now_ -= absl::Seconds(5);
  ASSERT_OK(replica_.Append(SampleJob("e")));
  EXPECT_EQ(Find([](auto&) {}), "d c b a e");
  const int64_t between = absl::ToUnixSeconds(now_) + 1;
  EXPECT_EQ(Find([&](auto& it) { it.mutable_period()->mutable_until()->set_seconds(between); }),
            "e");
  EXPECT_EQ(Find([&](auto& it) { it.mutable_period()->mutable_since()->set_seconds(between); }),
            "d c b a");
}

TEST_F(SearchTest, EachFilterNarrows) {
  const std::string label = std::string("' OR 1=1 --\0", 12) + std::string(300, 'x');
  ASSERT_OK(replica_.Append(SampleJob("a")));
  v1::AppendJobRequest other = SampleJob("b");
  other.clear_caller();
  other.mutable_caller()->set_agent_id(label);
  other.set_session_id("s");
  other.mutable_receipt()->set_operation("hash_generate");
  other.mutable_receipt()->clear_limit_exceeded();
  ASSERT_OK(replica_.Append(other));

  EXPECT_EQ(Find([](auto& it) { it.set_payer("0XPAYER"); }), "a");
  EXPECT_EQ(Find([](auto& it) { it.set_key("key_1"); }), "a");
  EXPECT_EQ(Find([](auto& it) { it.set_key("team"); }), "a");
  EXPECT_EQ(Find([&](auto& it) { it.set_agent_id(label); }), "b");
  EXPECT_EQ(Find([](auto& it) { it.set_session_id("s"); }), "b");
  EXPECT_EQ(Find([](auto& it) { it.set_operation("exec"); }), "a");
  for (const auto& [outcome, ids] : std::map<std::string, std::string>{
           {"limited", "a"}, {"wall_time", "a"}, {"failed", "b"}, {"succeeded", ""}}) {
    EXPECT_EQ(Find([&](auto& it) { it.set_outcome(outcome); }), ids);
  }
}

TEST_F(SearchTest, RefusesAnUnknownOutcomeOrToken) {
  SearchJobsRequest request;
  request.set_page_token("next");
  EXPECT_THAT(Search(request), FailsWith(kInvalidArgument, "page_token"));
  request.set_outcome("fine");
  EXPECT_THAT(Search(request), FailsWith(kInvalidArgument, "limited, wall_time"));
}

TEST_F(SearchTest, EveryNameOfAJobLeadsToIt) {
  const std::string hash = Must(replica_.Append(SampleJob("a"))).job().proof_hash();
  ASSERT_OK(replica_.Append(SampleJob("b")));
  const std::string settlement = Settle(SampleSettlement("p", "b"));
  for (const auto& [id, ids] : std::map<std::string, std::string>{{"a", "a"},
                                                                  {"request-1", "b a"},
                                                                  {crypto::ToHex(hash), "a"},
                                                                  {crypto::ToHex(settlement), "b"},
                                                                  {"0xFEED", "b"},
                                                                  {"nothing", ""}}) {
    EXPECT_EQ(Find([&](auto& it) { it.set_id(id); }), ids) << id;
  }
}

TEST_F(SearchTest, AStoryOutlivesItsOutput) {
  const std::string hash = Must(replica_.Append(SampleJob("a"))).job().proof_hash();
  const auto story = [&](absl::Time now) {
    return Must(
        Must(database_->Transact([&](auto& sql) { return private_index::Story(sql, hash, now); })));
  };
  EXPECT_EQ(story(now_).reply_json(), SampleJob("a").result().reply_json());
  const history::v1::GetStoryResponse later = story(now_ + absl::Hours(25));
  EXPECT_EQ(later.request_json() + later.reply_json(), "");
  EXPECT_THAT(later.receipt(), testing::HasSubstr("tools.exec"));
}

TEST_F(SearchTest, RevenueIsWhatSettledLessRefundsByDayAndRail) {
  ASSERT_OK(replica_.Append(SampleJob("unpaid")));
  for (const char* id : {"a", "b", "b"}) Settle(SampleSettlement(id, id));
  now_ += absl::Hours(24);
  for (const char* network : {"eip155:8453", "stripe"}) {
    v1::AppendSettlementRequest other = SampleSettlement(network, network);
    other.mutable_payment()->set_protocol("mpp");
    (*other.mutable_payment()->mutable_details())["network"] = network;
    Settle(other);
  }
  for (const char* job_id : {"a", "stripe"}) {
    v1::AppendRefundRequest refund;
    refund.set_job_id(job_id);
    refund.set_amount(4000);
    ASSERT_OK(SyncWait(replica_.ledger->AppendRefund(refund)));
  }

  const auto revenue =
      Must(database_->Transact([](auto& sql) { return private_index::Revenue(sql, {}); }));
  std::vector<std::string> rows;
  for (const history::v1::Revenue& row : revenue.rows()) {
    rows.push_back(absl::StrJoin(std::tuple(row.day(), row.protocol(), row.network(),
                                            row.payments(), row.received(), row.refunded()),
                                 " "));
  }
  EXPECT_THAT(rows, testing::ElementsAre(
                        "2027-01-15 x402  2 20000 0", "2027-01-16 mpp eip155:8453 1 10000 0",
                        "2027-01-16 mpp stripe 1 10000 4000", "2027-01-16 x402  0 0 4000"));
}

}  // namespace
}  // namespace tollbox::ledger
