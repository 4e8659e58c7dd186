#include <random>

#include "iam-svc/testing/iam_fixture.h"

namespace tollbox::iam {
namespace {

using test::FailsWith;
using test::Must;

Rules Limiting(std::string_view terms) {
  return {absl::StrCat("version: 1\ndefault: allow\n",
                       "all_tools: {limits: [{counter: c, window: minute, ", terms, "}]}")};
}

Rules PerMinute(int max) { return Limiting(absl::StrCat("max: ", max)); }

class ReservationTest : public IamTest {
 protected:
  int Used() { return std::stoi(Select("SELECT coalesce(sum(used), 0) AS answer FROM counters")); }
  std::string RowCounts() {
    return Select(
        "SELECT (SELECT count(*) FROM counters) || ' ' || count(*) AS answer FROM reservations");
  }
};

TEST_F(ReservationTest, OfThirtyCallsAtOnceOnTwoReplicasExactlyTenRun) {
  const Rules rules{
      R"({"version":"1","default":"deny","tools":{"tool_compute_sandbox":{"limits":[{"counter":)"
      R"("tool_compute_sandbox_rate","window":"minute","max":10,"scope":"grant"}]}}})"};
  Replica replicas[] = {{*this, rules}, {*this, rules}};
  std::vector<int> statuses(30);
  AtOnce(30,
         [&](int i) { statuses[i] = replicas[i % 2].Call(WithKey("a"), "tool_compute_sandbox"); });
  EXPECT_EQ(std::ranges::count(statuses, 200), 10);
  EXPECT_EQ(std::ranges::count(statuses, 429), 20);
  EXPECT_EQ(RowCounts(), "1 10");
  EXPECT_EQ(replicas[0].Call(WithKey("b"), "tool_compute_sandbox"), 200);
  EXPECT_EQ(replicas[0].Call(WithKey("b"), "exec"), 403);
}

TEST_F(ReservationTest, JobsThatShareATransactionCountInTurnAndOnceEach) {
  const policy::Limit limit{.counter = "c", .window = absl::Minutes(1), .max = 2};
  const Count mine{limit, "mine", 1}, ours{limit, "ours", 1};
  const std::array<PendingDecision, 5> queued = {{{.attempt = {"a", 1}, .counts = {mine, ours}},
                                                  {.attempt = {"a", 2}, .counts = {mine, ours}},
                                                  {.attempt = {"b", 1}, .counts = {ours}},
                                                  {.attempt = {"c", 1}, .counts = {mine, ours}},
                                                  {.attempt = {"d", 1}, .counts = {mine}}}};
  Replica iam(*this, {});
  std::vector<const PendingDecision*> batch;
  batch.reserve(queued.size());
  for (const PendingDecision& pending : queued) batch.push_back(&pending);

  std::string verdicts;
  for (const auto& decision : Must(iam.store.ByKey(PendingDecision::Commit)(batch))) {
    verdicts += std::holds_alternative<Allowed>(decision.value().verdict) ? "+" : "-";
  }

  EXPECT_EQ(verdicts, "+++-+");
  EXPECT_EQ(Used(), 4);
  iam.Cancel("a", 1);
  iam.Cancel("b", 1);
  EXPECT_EQ(Used(), 3);
  iam.Cancel("a", 2);
  EXPECT_EQ(Used(), 1);
}

TEST_F(ReservationTest, ASpendCapIsExactAndGivesBackWhatWasTaken) {
  Replica iam(*this, Limiting("max: 0.10, increment_from: price, scope: global"));
  iam.price = 30'000;
  ASSERT_TRUE(Must(iam.Authorize(WithKey("first"), "exec", "job")).has_allowed());
  std::vector<int> statuses(16);
  AtOnce(16, [&](int i) { statuses[i] = iam.Call(WithKey(absl::StrCat(i))); });
  EXPECT_EQ(std::ranges::count(statuses, 200), 2);
  iam.price = 10'000;
  EXPECT_EQ(iam.Call(WithPayer("0xab")), 200);
  EXPECT_EQ(iam.Call(WithPayer("0xcd")), 429);
  iam.Cancel("job", 1);
  EXPECT_EQ(Used(), 70'000);
}

TEST_F(ReservationTest, APayersLimitFollowsTheWalletFromKeyToKey) {
  Replica iam(*this, Limiting("max: 1, scope: payer"));
  job::v1::Caller caller = WithKey("a");
  caller.set_payer("0xAB");
  EXPECT_EQ(iam.Call(caller), 200);
  EXPECT_EQ(iam.Call(WithPayer("0xab")), 429);
  caller.set_payer("0xcd");
  EXPECT_EQ(iam.Call(caller), 200);
}

TEST_F(ReservationTest, RacingAttemptsCountOnceAndAreGivenBackOnce) {
  Replica iam(*this, PerMinute(2));
  ASSERT_EQ(iam.Call(WithKey("a")), 200);
  AtOnce(8, [&](int i) {
    EXPECT_TRUE(Must(iam.Authorize(WithKey("a"), "exec", "job", i + 1)).has_allowed());
  });
  EXPECT_EQ(Used(), 2);
  AtOnce(8, [&](int) { iam.Cancel("job", 8); });
  EXPECT_EQ(Used(), 1);
}

TEST_F(ReservationTest, ACountGoesBackToTheWindowThatItCameFrom) {
  Replica iam(*this, PerMinute(1));
  ASSERT_OK(iam.Authorize(WithKey("a"), "exec", "job"));
  now_ += absl::Minutes(1);
  ASSERT_EQ(iam.Call(WithKey("a")), 200);
  iam.Cancel("job", 1);
  EXPECT_EQ(iam.Call(WithKey("a")), 429);
}

TEST_F(ReservationTest, ARaisedLimitKeepsItsCount) {
  EXPECT_EQ(Replica(*this, PerMinute(1)).Call(WithKey("a")), 200);
  Replica restarted(*this, PerMinute(2));
  EXPECT_EQ(restarted.Call(WithKey("a")), 200);
  EXPECT_EQ(restarted.Call(WithKey("a")), 429);
}

TEST_F(ReservationTest, OnlyWhatHasExpiredIsDeleted) {
  Replica iam(*this, PerMinute(1));
  ASSERT_EQ(iam.Call(WithKey("a")), 200);
  for (const auto& [minutes, rows] : {std::pair{1, "1 1"}, {61, "0 1"}, {24 * 60, "0 0"}}) {
    ASSERT_OK(database_->Transact([&](postgres::Transaction& transaction) {
      return CounterTable::DeleteExpired(transaction, now_ + absl::Minutes(minutes));
    }));
    EXPECT_EQ(RowCounts(), rows);
  }
}

// Messages may be repeated, or arrive in any order.
TEST_F(ReservationTest, RandomAttemptsAndCancellationsFollowTheModel) {
  constexpr int kMax = 3;
  Replica iam(*this, PerMinute(kMax));
  std::mt19937 random(1);
  std::map<std::string, int> latest;
  std::set<std::string> counted;
  for (int step = 0; step < 300; ++step) {
    SCOPED_TRACE(step);
    const std::string job = absl::StrCat("job-", random() % 6);
    const int attempt = std::max(1, latest[job] + static_cast<int>(random() % 3) - 1);
    if (random() % 3 == 0) {
      iam.Cancel(job, attempt);
      if (attempt >= latest[job]) counted.erase(job);
      latest[job] = std::max(latest[job], attempt);
    } else if (const auto response = iam.Authorize(WithKey("a"), "exec", job, attempt);
               !counted.contains(job) && attempt <= latest[job]) {
      ASSERT_THAT(response, FailsWith(absl::StatusCode::kAborted, "cancelled"));
    } else if (counted.contains(job) || counted.size() < kMax) {
      ASSERT_TRUE(Must(response).has_allowed());
      counted.insert(job);
      latest[job] = std::max(latest[job], attempt);
    } else {
      ASSERT_EQ(Must(response).refusal().status(), 429);
    }
    ASSERT_EQ(Used(), counted.size());
  }
}

}  // namespace
}  // namespace tollbox::iam
