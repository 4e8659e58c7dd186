#include <random>
#include <thread>

#include "iam-svc/testing/iam_fixture.h"

namespace tollbox::iam {
namespace {

using test::FailsWith;
using test::Must;

Rules PerMinute(int max) {
  return WithPolicy(absl::StrCat(R"({"version": "1", "default": "allow", "all_tools": {"limits":)",
                                 R"([{"counter": "c", "window": "minute", "max": )", max, "}]}}"));
}

void AtOnce(int count, const std::function<void(int)>& call) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(call, i);
}

class CountersTest : public IamTest {
 protected:
  int Used() { return std::stoi(Select("SELECT coalesce(sum(used), 0) AS answer FROM counters")); }
  std::string RowCounts() {
    return Select(
        "SELECT (SELECT count(*) FROM counters) || ' ' || count(*) AS answer FROM reservations");
  }
};

TEST_F(CountersTest, OfThirtyCallsAtOnceOnTwoReplicasExactlyTenRun) {
  const Rules rules = WithPolicy(
      R"({"version":"1","default":"deny","tools":{"tool_compute_sandbox":{"limits":[{"counter":)"
      R"("tool_compute_sandbox_rate","window":"minute","max":10,"scope":"grant"}]}}})");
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

TEST_F(CountersTest, RacingAttemptsCountOnceAndAreGivenBackOnce) {
  Replica iam(*this, PerMinute(2));
  ASSERT_EQ(iam.Call(WithKey("a")), 200);
  AtOnce(8, [&](int i) {
    EXPECT_TRUE(Must(iam.Authorize(WithKey("a"), "exec", "job", i + 1)).has_allowed());
  });
  EXPECT_EQ(Used(), 2);
  AtOnce(8, [&](int) { iam.Cancel("job", 8); });
  EXPECT_EQ(Used(), 1);
}

TEST_F(CountersTest, ACountGoesBackToTheWindowThatItCameFrom) {
  Replica iam(*this, PerMinute(1));
  ASSERT_OK(iam.Authorize(WithKey("a"), "exec", "job"));
  now_ += absl::Minutes(1);
  ASSERT_EQ(iam.Call(WithKey("a")), 200);
  iam.Cancel("job", 1);
  EXPECT_EQ(iam.Call(WithKey("a")), 429);
}

TEST_F(CountersTest, ARaisedLimitKeepsItsCount) {
  EXPECT_EQ(Replica(*this, PerMinute(1)).Call(WithKey("a")), 200);
  Replica restarted(*this, PerMinute(2));
  EXPECT_EQ(restarted.Call(WithKey("a")), 200);
  EXPECT_EQ(restarted.Call(WithKey("a")), 429);
}

TEST_F(CountersTest, OnlyWhatHasExpiredIsDeleted) {
  Replica iam(*this, PerMinute(1));
  ASSERT_EQ(iam.Call(WithKey("a")), 200);
  for (const auto& [minutes, rows] : {std::pair{1, "1 1"}, {61, "0 1"}, {24 * 60, "0 0"}}) {
    ASSERT_OK(iam.counters.DeleteExpired(now_ + absl::Minutes(minutes)));
    EXPECT_EQ(RowCounts(), rows);
  }
}

// Messages may be repeated, or arrive in any order.
TEST_F(CountersTest, RandomAttemptsAndCancellationsFollowTheModel) {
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
