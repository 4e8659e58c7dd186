#include "payment-svc/accounts/testing/rig.h"

namespace tollbox::payment {
namespace {

// The rig's cap on a wallet's debt is six cents.
class AllowanceTest : public testing::Test, public AccountsRig {
 protected:
  Observation Seen(int64_t block, int available_cents, int wallet_cents = 100) const {
    return {block, now, true, available_cents * kCent, wallet_cents * kCent};
  }
  int64_t RipeCents(const std::string& account, const Observation& seen) {
    return Review(account, seen).value_or(RedemptionBatch()).amount / kCent;
  }
};

TEST_F(AllowanceTest, RefillsWithNoWordFromTheChain) {
  const std::string account = OpenAllowance(2 * kCent);
  Spend(account, 2);
  const Redemption sent = Send(account, Review(account, Seen(1, 2)).value()).value();
  ASSERT_OK(redemptions.RecordArrival(sent, {"hash", 2}));
  Review(account, Seen(2, 0));

  now += absl::Hours(23);
  const Problem refusal = std::get<Problem>(Hold(Drawing(account)));
  EXPECT_EQ(refusal.code(), "allowance_exhausted");
  EXPECT_EQ(refusal.retry_after().seconds(), 3600);
  now += absl::Hours(1);
  EXPECT_EQ(StatementOf(account).balance, 2 * kCent);
}

TEST_F(AllowanceTest, DebtThatMissedItsDayCountsAgainstTheNext) {
  const std::string account = OpenAllowance(3 * kCent);
  Spend(account, 1);
  now += kDay;
  EXPECT_EQ(StatementOf(account).balance, 2 * kCent);
}

TEST_F(AllowanceTest, ANodeThatLagsGivesNothingBack) {
  const std::string account = OpenAllowance(3 * kCent);
  Spend(account, 3);
  const Redemption sent = Send(account, Review(account, Seen(1, 3)).value()).value();
  ASSERT_OK(redemptions.RecordArrival(sent, {"hash", 5}));
  for (const Observation& seen : {Seen(4, 3), Seen(5, 0), Seen(4, 3)}) {
    Review(account, seen);
    EXPECT_EQ(Summary(Hold(Drawing(account))), "allowance_exhausted");
  }
}

TEST_F(AllowanceTest, ASmallDebtWaitsForAnHour) {
  const std::string account = OpenAllowance(50 * kCent);
  Spend(account, 2);
  EXPECT_EQ(RipeCents(account, Seen(1, 50)), 0);
  now += absl::Hours(1);
  EXPECT_EQ(RipeCents(account, Seen(1, 50)), 2);
}

TEST_F(AllowanceTest, NoDebtWaitsAtHalfTheCapOrHalfTheWallet) {
  const std::string account = OpenAllowance(50 * kCent);
  Spend(account, 2);
  EXPECT_EQ(RipeCents(account, Seen(1, 50, 4)), 2);
  EXPECT_EQ(RipeCents(account, Seen(2, 50, 1)), 1) << "what the wallet still holds";
  Review(account, Seen(3, 50));
  Spend(account, 1);
  EXPECT_EQ(RipeCents(account, Seen(4, 50)), 3);
}

TEST_F(AllowanceTest, NoDebtWaitsPastTheEndOfItsDay) {
  const std::string account = OpenAllowance(50 * kCent);
  now += kDay - absl::Minutes(11);
  Spend(account, 1);
  EXPECT_EQ(RipeCents(account, Seen(1, 50)), 0);
  now += absl::Minutes(1);
  ASSERT_TRUE(test::Must(redemptions.TakeDue()));
  EXPECT_EQ(RipeCents(account, Seen(1, 50)), 1);
}

TEST_F(AllowanceTest, CallsStopInTimeToRedeemBeforeItExpires) {
  const std::string account = OpenAllowance(50 * kCent, 100 * kCent, 0, now + absl::Minutes(20));
  Spend(account, 1);
  now += absl::Minutes(15);
  EXPECT_EQ(Summary(Hold(Drawing(account))), "allowance_revoked");
  EXPECT_EQ(RipeCents(account, Seen(1, 50)), 1);
}

TEST_F(AllowanceTest, AWalletsAllowancesShareItsCap) {
  const std::vector ids = {OpenAllowance(50 * kCent), OpenAllowance(50 * kCent, 100 * kCent, 1)};
  Spend(ids[0], 5);
  Spend(ids[1], 1);
  const Order order = Drawing(ids[1]);
  EXPECT_EQ(Summary(Hold(order)), "busy");
  EXPECT_EQ(RipeCents(ids[1], Seen(1, 50)), 1) << "a call is waiting for it";
  now += absl::Minutes(1);
  EXPECT_EQ(Summary(Hold(order)), "settlement_unavailable");
}

TEST_F(AllowanceTest, AWalletOpensAHundredInThirtyDays) {
  const auto open = [this](int salt) { return OpenAllowance(kCent, kCent, salt); };
  const std::string first = open(0);
  for (int salt = 1; salt < 100; ++salt) ASSERT_NE(open(salt), "");
  Pass(29 * kDay);
  EXPECT_EQ(open(100), "");
  EXPECT_EQ(open(0), first);
  Pass(kDay);
  EXPECT_NE(open(100), "");
}

TEST_F(AllowanceTest, DebtOnARevokedDelegationIsCollectedThroughTheNext) {
  const std::string revoked = OpenAllowance(50 * kCent);
  Spend(revoked, 4);
  EXPECT_FALSE(Review(revoked, {.block = 1, .time = now}));
  EXPECT_EQ(Summary(Hold(Drawing(revoked))), "allowance_revoked");

  const std::string next = OpenAllowance(50 * kCent, 100 * kCent, 1);
  EXPECT_EQ(RipeCents(next, Seen(2, 50)), 4);
  EXPECT_EQ(StatementOf(next).balance, 46 * kCent);
}

TEST_F(AllowanceTest, EnablingADelegationAgainDoesNotRefillItsDay) {
  const std::vector ids = {OpenAllowance(5 * kCent), OpenAllowance(50 * kCent, 100 * kCent, 1)};
  int64_t block = 0;
  const auto spend_revoke_and_enable = [&](int cents) {
    Spend(ids[0], cents);
    Review(ids[0], {.block = ++block, .time = now});
    Review(ids[1], Seen(++block, 50));
    Review(ids[0], Seen(++block, 5));
    EXPECT_EQ(AllowanceOf(ids[0]).owed, 0);
    return StatementOf(ids[0]).balance / kCent;
  };
  EXPECT_EQ(spend_revoke_and_enable(3), 2);
  EXPECT_EQ(spend_revoke_and_enable(2), 0);
  EXPECT_EQ(Summary(Hold(Drawing(ids[0]))), "allowance_exhausted");
  now += kDay;
  EXPECT_EQ(spend_revoke_and_enable(1), 4);
}

TEST_F(AllowanceTest, ABatchIsSentOnceAndAgainOnlyAfterItFailedAndAPause) {
  const std::string account = OpenAllowance(50 * kCent);
  Spend(account, 3);
  const RedemptionBatch batch = Review(account, Seen(1, 50)).value();
  const Redemption sent = Send(account, batch).value();
  EXPECT_FALSE(Send(account, batch));
  ASSERT_OK(redemptions.RecordFailure(sent));
  EXPECT_EQ(RipeCents(account, Seen(2, 50)), 0);

  now += absl::Seconds(10);
  ASSERT_OK(redemptions.RecordArrival(Send(account, batch).value(), {"hash", 3}));
  EXPECT_FALSE(Send(account, batch));
  EXPECT_EQ(Query("SELECT FROM outbox").size(), 3);
}

TEST_F(AllowanceTest, OneThatIsIdleAndOwesNothingIsLeftAlone) {
  const std::string account = OpenAllowance(50 * kCent);
  ASSERT_TRUE(test::Must(redemptions.TakeDue()));
  now += kDay;
  EXPECT_FALSE(test::Must(redemptions.TakeDue()));
  Grant(Drawing(account));
  EXPECT_TRUE(test::Must(redemptions.TakeDue()));
}

}  // namespace
}  // namespace tollbox::payment
