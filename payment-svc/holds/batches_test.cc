// Orders that share a transaction must fare as they would have in turn.
#include <absl/strings/str_cat.h>

#include <random>

#include "payment-svc/accounts/testing/rig.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using test::Must;
using testing::ElementsAre;

class BatchRig : public AccountsRig {
 public:
  std::vector<Verdict> HoldTogether(const std::vector<Order>& orders, const Funds& funds) {
    std::vector<OrderAndFunds> requests;
    requests.reserve(orders.size());
    for (const Order& order : orders) requests.push_back({order, funds});
    std::vector<Verdict> verdicts;
    for (const std::optional<Verdict>& verdict : Must(holds.HoldNew(requests))) {
      verdicts.push_back(verdict ? *verdict : Must(holds.Hold(orders[verdicts.size()], funds)));
    }
    return verdicts;
  }

  std::vector<std::string> Summaries(const std::vector<Order>& orders, int64_t balance = 0) {
    return {std::from_range,
            HoldTogether(orders, {.balance = balance}) | std::views::transform(Summary)};
  }
};

class Batches : public testing::Test, public BatchRig {};

TEST_F(Batches, ARepeatWithinOneStartsNoSecondJob) {
  EXPECT_THAT(
      Summaries({Paying("a"), Paying("a"), Paying("b", "request", "key"),
                 Paying("c", "request", "key"), Paying("a", "another"), Free("k"), Free("k")},
                100 * kCent),
      ElementsAre("granted", "busy", "granted", "busy", "conflict", "granted", "busy"));
  EXPECT_EQ(Query("SELECT FROM jobs").size(), 3);
}

TEST_F(Batches, APayersBalanceCoversEachCentOnce) {
  EXPECT_THAT(Summaries({Paying("a", "1"), Paying("b", "2"), Paying("c", "3")}, 2 * kCent),
              ElementsAre("granted", "granted", Summary(Decline(reason::kFunds))));
}

TEST_F(Batches, ALostReplyIsFoundAmongAHeapOfTheSameRequestThatWereRefused) {
  std::vector<Order> refused;
  refused.reserve(1200);
  for (int i = 0; i < 1200; ++i) refused.push_back(Paying(absl::StrCat("refused", i)));
  HoldTogether(refused, {.balance = 1200 * kCent});
  for (int sweep = 0; sweep < 3; ++sweep) Pass(kLease);
  const std::string lost = Complete(Paying("lost"), /*delivered=*/false).attempt.job_id();

  EXPECT_EQ(Grant(Paying("retry")).attempt.job_id(), lost);
}

TEST_F(Batches, OnlyTheNewestAttemptOfAJobCountsAndOnlyOnce) {
  const std::string account = OpenAllowance(10 * kCent);
  const Order order = Drawing(account, "request", "key");
  std::array<v1::CaptureRequest, 2> requests;
  *requests[0].mutable_attempt() = Grant(order).attempt;
  Pass(kLease);
  *requests[1].mutable_attempt() = Grant(order).attempt;

  const auto captured = Must(holds.Capture(std::array<const v1::CaptureRequest*, 3>{
      &requests.front(), &requests.back(), &requests.back()}));

  EXPECT_FALSE(captured[0]);
  EXPECT_EQ(captured[1].value().state, State::kPaid);
  EXPECT_EQ(captured[2].value().state, State::kPaid);
  EXPECT_EQ(StatementOf(account).spent, kCent);
  EXPECT_EQ(StatementOf(account).owed, kCent);
}

// What becomes of random draws on credit and on two allowances of one wallet, in groups of at most
// `together`. After each round, some are captured and the rest released.
std::string Play(int seed, size_t together) {
  BatchRig game;
  std::mt19937 random(seed);
  const std::array<std::string, 4> accounts = {game.OpenCredit(4 * kCent),
                                               game.OpenAllowance(4 * kCent, 9 * kCent, 1),
                                               game.OpenAllowance(5 * kCent, 9 * kCent, 2), "none"};
  std::string record;
  for (int round = 0; round < 4; ++round) {
    std::vector<Order> orders;
    for (int i = 0; i < 10; ++i) {
      Order& order = orders.emplace_back(game.Drawing(accounts[random() % accounts.size()]));
      order.claim.terms.set_amount(kCent * static_cast<int64_t>(1 + random() % 2));
    }
    std::vector<v1::CaptureRequest> captures;
    std::vector<v1::Attempt> attempts;
    for (const auto& group : orders | std::views::chunk(together)) {
      for (const Verdict& verdict : game.HoldTogether({std::from_range, group}, {})) {
        absl::StrAppend(&record, Summary(verdict), " ");
        const auto* granted = std::get_if<Granted>(&verdict);
        if (granted == nullptr) continue;
        attempts.push_back(granted->attempt);
        if (random() % 2 == 0) *captures.emplace_back().mutable_attempt() = granted->attempt;
      }
    }
    for (const auto& group : captures | std::views::chunk(together)) {
      std::vector<const v1::CaptureRequest*> requests;
      for (const v1::CaptureRequest& request : group) requests.push_back(&request);
      EXPECT_OK(game.holds.Capture(requests));
    }
    for (const v1::Attempt& attempt : attempts) game.Release(attempt, true);
    for (const std::string& account : accounts | std::views::take(3)) {
      const Statement statement = game.StatementOf(account);
      absl::StrAppend(&record, statement.balance, "/", statement.spent, "/", statement.owed, " ");
    }
  }
  return record;
}

TEST(BatchesOfDraws, FareAsTheyWouldHaveInTurn) {
  std::string all;
  for (int seed = 1; seed <= 4; ++seed) {
    const std::string in_turn = Play(seed, 1);
    EXPECT_EQ(Play(seed, 10), in_turn) << "seed " << seed;
    all += in_turn;
  }
  for (const std::string& summary :
       std::array<std::string, 5>{"granted", "busy", "allowance_exhausted", "invalid_api_key",
                                  Summary(Decline(reason::kFunds))}) {
    EXPECT_THAT(all, testing::HasSubstr(summary));
  }
}
}  // namespace
}  // namespace tollbox::payment
