#include <thread>

#include "payment-svc/accounts/testing/rig.h"

namespace tollbox::payment {
namespace {

class CreditTest : public testing::Test, public AccountsRig {};

TEST_F(CreditTest, IsAddedOnceAndOnlyWhenPaid) {
  const v1::Attempt attempt = Grant(Buying("p", 5 * kCent)).attempt;
  const Payment queued = Capture(attempt).value();
  EXPECT_FALSE(test::Must(accounts.StatementOf(attempt.job_id())));

  ASSERT_OK(settlements.Record(queued, Arrived{"hash", 1}));
  ASSERT_OK(settlements.Record(queued, Arrived{"hash", 1}));
  EXPECT_EQ(StatementOf(attempt.job_id()).balance, 5 * kCent);
}

TEST_F(CreditTest, AFailedPaymentBuysNoneAndItsReplacementDoes) {
  const v1::Attempt attempt = Grant(Buying("p", kCent, "", "key")).attempt;
  Decide(Capture(attempt).value().claim.id, Refused{.reason = "no", .final = true});
  Release(attempt, false);
  EXPECT_FALSE(test::Must(accounts.StatementOf(attempt.job_id())));

  Complete(Buying("q", kCent, "", "key"), true);
  EXPECT_EQ(StatementOf(attempt.job_id()).balance, kCent);
}

TEST_F(CreditTest, OnlyCreditCanBeToppedUp) {
  const std::string account = OpenCredit(kCent);
  Complete(Buying("p", 2 * kCent, account), true);
  EXPECT_EQ(StatementOf(account).balance, 3 * kCent);
  EXPECT_EQ(Summary(Hold(Buying("q", kCent, OpenAllowance(kCent)))), "invalid_request");
  EXPECT_EQ(Summary(Hold(Buying("q", kCent, "nobody"))), "invalid_api_key");
}

TEST_F(CreditTest, ASpentPaymentReplaysAPrivateReplyOnlyWithALongKey) {
  for (const std::string key : {"", "guessable", "sixteen-or-more-"}) {
    const Order order = Buying("p" + key, kCent, "", key);
    Complete(order, true);
    EXPECT_EQ(Summary(Hold(order)), key.size() < 16 ? "conflict" : "granted") << key;
  }
}

TEST_F(CreditTest, AFreshPaymentRecoversALostPrivateReply) {
  const std::string job = Complete(Buying("p", kCent), false).attempt.job_id();
  EXPECT_EQ(Summary(Hold(Buying("p", kCent))), "conflict");
  EXPECT_EQ(Grant(Buying("q", kCent)).attempt.job_id(), job);
  EXPECT_EQ(StateOf("q"), State::kReleased);
}

TEST_F(CreditTest, AHoldCountsUntilItIsReleasedOrExpires) {
  const std::string account = OpenCredit(kCent);
  const v1::Attempt first = Grant(Drawing(account)).attempt;
  EXPECT_EQ(Summary(Hold(Drawing(account))), "insufficient_funds");
  Release(first, false);

  const v1::Attempt second = Grant(Drawing(account)).attempt;
  Pass(kLease);
  EXPECT_FALSE(Capture(second));
  EXPECT_EQ(StatementOf(account).balance, kCent);
}

TEST_F(CreditTest, ARepeatIsNotChargedEvenWhenNothingIsLeft) {
  const std::string account = OpenCredit(kCent);
  const v1::Attempt attempt = Grant(Drawing(account, "request", "key")).attempt;
  Capture(attempt);
  Capture(attempt);
  Release(attempt, true);
  EXPECT_EQ(Grant(Drawing(account, "request", "key")).attempt.job_id(), attempt.job_id());
  EXPECT_EQ(StatementOf(account).spent, kCent);
}

TEST_F(CreditTest, AJobHasOneDrawAtItsFirstPrice) {
  const std::string account = OpenCredit(5 * kCent);
  Order order = Drawing(account, "request", "key");
  const Claim first = Grant(order).payment.claim;
  Pass(kLease);
  order.claim.terms.set_amount(2 * kCent);

  const Granted second = Grant(order);

  EXPECT_EQ(second.payment.claim.id, first.id);
  EXPECT_EQ(second.payment.claim.terms.details().at("account"), account);
  Capture(second.attempt);
  EXPECT_EQ(StatementOf(account).spent, kCent);
  EXPECT_EQ(Query("SELECT FROM charges").size(), 2U);
}

TEST_F(CreditTest, RacingCallsCannotOverdraw) {
  const std::string account = OpenCredit(3 * kCent);
  std::atomic<int> granted = 0;
  {
    std::vector<std::jthread> callers(12);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] { granted += Summary(Hold(Drawing(account))) == "granted"; });
    }
  }
  EXPECT_EQ(granted, 3);
}

}  // namespace
}  // namespace tollbox::payment
