#include <random>
#include <thread>

#include "payment-svc/accounts/testing/rig.h"

namespace tollbox::payment {
namespace {

// In the rig one wallet may owe six cents, and all together eight beyond what each has paid.
class UnsecuredDebtTest : public testing::Test, public AccountsRig {
 protected:
  static evm::Address WalletNumber(int number) {
    return evm::Address::FromBytes(std::string(20, static_cast<char>(number)));
  }
  std::string OpenFor(int wallet) {
    return OpenAllowance(1000 * kCent, 1000 * kCent, wallet, absl::InfiniteFuture(),
                         WalletNumber(wallet));
  }
  // Gives what it collected.
  int64_t Redeem(const std::string& account) {
    now += absl::Hours(1);
    const std::optional<RedemptionBatch> batch =
        Review(account, {++block_, now, true, 1000 * kCent, 1000 * kCent});
    if (!batch) return 0;
    test::Must(redemptions.RecordArrival(Send(account, *batch).value(), {"hash", block_}));
    return batch->amount;
  }

  int64_t block_ = 0;
};

TEST_F(UnsecuredDebtTest, FreshWalletsShareOneLimitAndARedemptionMakesRoom) {
  const std::string first = OpenFor(1), second = OpenFor(2), third = OpenFor(3);
  Spend(first, 5);
  Spend(second, 3);
  EXPECT_EQ(Summary(Hold(Drawing(third))), "unsecured_debt_limit");
  EXPECT_EQ(Summary(Hold(Drawing(second))), "busy");
  EXPECT_TRUE(AllowanceOf(second).urgent);

  Redeem(second);

  EXPECT_EQ(Summary(Hold(Drawing(third))), "granted");
}

TEST_F(UnsecuredDebtTest, WhileItIsReachedAWalletMayOweWhatItHasPaid) {
  Spend(OpenFor(1), 4);
  Spend(OpenFor(2), 4);
  const std::string newcomer = OpenFor(3);
  Order payment = Paying("x402");
  payment.claim.payer = WalletNumber(3).ToString();
  Complete(payment, true);

  Spend(newcomer, 1);
  EXPECT_EQ(Summary(Hold(Drawing(newcomer))), "busy");
  Redeem(newcomer);
  Spend(newcomer, 2);
  EXPECT_EQ(Summary(Hold(Drawing(newcomer))), "busy");
}

TEST_F(UnsecuredDebtTest, BadDebtsShutNewWalletsOutFor30DaysAndNoLonger) {
  Spend(OpenFor(1), 4);
  Spend(OpenFor(2), 4);
  const std::string newcomer = OpenFor(3);
  now += 29 * kDay;
  EXPECT_EQ(Summary(Hold(Drawing(newcomer))), "unsecured_debt_limit");
  now += kDay;
  EXPECT_EQ(Summary(Hold(Drawing(newcomer))), "granted");
}

TEST_F(UnsecuredDebtTest, RacingWalletsDoNotPassIt) {
  std::vector<Order> orders;
  for (int wallet = 1; wallet <= 24; ++wallet) orders.push_back(Drawing(OpenFor(wallet)));
  {
    std::vector<std::jthread> racers;
    for (const Order& order : orders) racers.emplace_back([&] { Hold(order); });
  }
  EXPECT_EQ(Query("SELECT FROM draws WHERE state = 'held'").size(), 8);
}

TEST_F(UnsecuredDebtTest, ACallIsGrantedExactlyWhenItFitsBothLimits) {
  struct Debtor {
    std::string account;
    int64_t owed = 0;
    std::vector<int64_t> redeemed;
  };
  const auto unsecured = [](const Debtor& debtor) {
    int64_t left = debtor.owed;
    for (const int64_t paid : debtor.redeemed | std::views::reverse | std::views::take(10)) {
      left -= paid;
    }
    return std::max<int64_t>(left, 0);
  };
  std::vector<Debtor> debtors;
  for (int wallet = 1; wallet <= 6; ++wallet) debtors.push_back({.account = OpenFor(wallet)});
  std::mt19937 random(17);
  for (int step = 0; step < 120; ++step) {
    Debtor& debtor = debtors[random() % debtors.size()];
    if (random() % 8 == 0) {
      if (const int64_t paid = Redeem(debtor.account); paid > 0) debtor.redeemed.push_back(paid);
      debtor.owed = 0;
      continue;
    }
    debtor.owed += kCent;
    int64_t total = 0;
    for (const Debtor& each : debtors) total += unsecured(each);
    if (debtor.owed <= 6 * kCent && total <= 8 * kCent) {
      Spend(debtor.account, 1);
    } else {
      debtor.owed -= kCent;
      ASSERT_NE(Summary(Hold(Drawing(debtor.account))), "granted") << "at step " << step;
    }
  }
}

}  // namespace
}  // namespace tollbox::payment
