// Drives accounts with random steps from buyers, callers, two redeemers and a model of the chain.
#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <random>

#include "payment-svc/accounts/testing/rig.h"

namespace tollbox::payment {
namespace {

constexpr int kSteps = 300;
constexpr int64_t kDailyLimit = 5 * kCent;
constexpr int64_t kWallet = 1000 * kCent;

class Simulation : AccountsRig {
 public:
  explicit Simulation(int seed) : random_(seed) {
    credit_ = OpenCredit(bought_);
    for (int salt = 0; salt < 2; ++salt) {
      allowances_.push_back(OpenAllowance(kDailyLimit, kWallet, salt));
    }
  }

  void Step() {
    const size_t choice = Pick(20);
    if (choice < 6 || attempts_.empty()) return Call();
    if (choice < 11) return TryCapture(AnyAttempt());
    if (choice < 13) return TryRelease(AnyAttempt());
    if (choice < 14) return TopUp();
    if (choice < 17) return Redeem(AnyAllowance());
    if (choice < 19) return Mine(Pick(4) > 0);
    if (Pick(5) == 0) revoked_ = Pick(2) == 0 ? allowances_[0] : "";
    Pass(Pick(3) == 0 ? absl::Hours(9) : kLease / 2);
  }

  void CheckPromises() {
    const Statement credit = StatementOf(credit_);
    const int64_t held = Sum("draws WHERE state = 'held' AND wallet = ''");
    ASSERT_EQ(credit.balance, bought_ - charged_[credit_] - held);
    ASSERT_GE(credit.balance, 0);
    for (const auto& [account, charged] : charged_) ASSERT_EQ(StatementOf(account).spent, charged);

    const int64_t owed = Sum("debts WHERE paid_block IS NULL");
    ASSERT_EQ(Sum("(SELECT owed AS amount FROM allowances) AS counted"), owed);
    ASSERT_EQ(owed + moved_, charged_[allowances_[0]] + charged_[allowances_[1]]);
    ASSERT_LE(owed + Sum("draws WHERE state = 'held' AND wallet <> ''"),
              holds.options().allowances.max_debt);
    ASSERT_EQ(Sum("outbox JOIN charges ON id = payment_id"), bought_ + charged_[credit_] + moved_);
    const int64_t days = Today() + 1;
    for (const std::string& id : allowances_) ASSERT_LE(charged_[id], days * kDailyLimit);
  }

  // With no more calls, every debt is collected, though one delegation stays revoked.
  int64_t Drain() {
    revoked_ = allowances_[0];
    for (int day = 0; day < 20 && Sum("debts WHERE paid_block IS NULL") > 0; ++day) {
      Pass(kDay);
      Mine(true);
      while (const auto due = test::Must(redemptions.TakeDue())) Look(due->id, false);
      // The wallet's next call, with its good key.
      Redeem(allowances_[1]);
    }
    Mine(true);
    EXPECT_EQ(Sum("debts WHERE paid_block IS NULL"), 0);
    CheckPromises();
    return moved_;
  }

 private:
  size_t Pick(size_t count) { return random_() % count; }
  const std::string& AnyAllowance() { return allowances_[Pick(2)]; }
  int64_t Today() const { return (now - start_) / kDay; }
  int64_t Sum(std::string_view rows) {
    return Query(absl::StrCat("SELECT sum(amount) AS sum FROM ", rows)).front().Integer("sum");
  }
  // Mostly a recent one, so that jobs get somewhere.
  v1::Attempt AnyAttempt() {
    return attempts_[attempts_.size() - 1 - Pick(1 + Pick(std::min<size_t>(attempts_.size(), 8)))];
  }

  void Call() {
    const std::string account = Pick(3) == 0 ? credit_ : AnyAllowance();
    const std::string request = absl::StrCat("r", Pick(40));
    const Verdict verdict = Hold(Drawing(account, request, Pick(2) == 0 ? request : ""));
    const auto* granted = std::get_if<Granted>(&verdict);
    if (granted != nullptr && !granted->delivered) attempts_.push_back(granted->attempt);
  }

  void TryCapture(const v1::Attempt& attempt) {
    const std::optional<Payment> payment = Capture(attempt);
    if (!payment) return;
    ASSERT_EQ(payment->state, State::kPaid);
    if (charged_jobs_.insert(attempt.job_id()).second) charged_[payment->claim.account_id] += kCent;
  }

  void TryRelease(const v1::Attempt& attempt) { Release(attempt, Pick(3) > 0); }

  // The payment may be a repeat, and the news of its fate comes twice.
  void TopUp() {
    const size_t number = Pick(12);
    const Verdict verdict =
        Hold(Buying(absl::StrCat("p", number), kCent, credit_, absl::StrCat("key", number)),
             {.balance = kWallet});
    const auto* granted = std::get_if<Granted>(&verdict);
    if (granted == nullptr || granted->delivered) return;
    const Payment payment = Capture(granted->attempt).value();
    const bool paid = Pick(3) > 0;
    const Fate fate = paid ? Fate(Arrived{"hash", 0}) : Refused{.reason = "no"};
    for (int replica = 0; replica < 2; ++replica) ASSERT_OK(settlements.Record(payment, fate));
    if (paid && payment.state != State::kPaid) bought_ += kCent;
    TryRelease(granted->attempt);
  }

  void Redeem(const std::string& account) {
    if (test::Must(redemptions.UnderWay()).empty()) Look(account, Pick(4) == 0);
  }

  void Look(const std::string& account, bool lagging) {
    const Observation fresh = {block_, now, account != revoked_,
                               kDailyLimit - redeemed_[{account, Today()}], kWallet - moved_};
    const Observation seen = lagging ? last_seen_.try_emplace(account, fresh).first->second : fresh;
    last_seen_[account] = seen;
    const std::optional<RedemptionBatch> batch = Review(account, seen);
    if (!batch || !Send(account, *batch)) return;
    sender_ = account;
    ASSERT_FALSE(Send(account, *batch)) << "a second replica sent it too";
  }

  void Mine(bool succeeds) {
    ++block_;
    for (const Redemption& sent : test::Must(redemptions.UnderWay())) {
      int64_t& today = redeemed_[{sender_, Today()}];
      if (succeeds && sender_ != revoked_ && today + sent.amount <= kDailyLimit) {
        today += sent.amount;
        moved_ += sent.amount;
        ASSERT_TRUE(test::Must(redemptions.RecordArrival(sent, {"hash", block_})));
        ASSERT_FALSE(test::Must(redemptions.RecordArrival(sent, {"hash", block_})));
      }
      ASSERT_OK(redemptions.RecordFailure(sent));
    }
  }

  std::mt19937 random_;
  const absl::Time start_ = now;
  std::string credit_;
  std::vector<std::string> allowances_;
  std::vector<v1::Attempt> attempts_;
  int64_t bought_ = 3 * kCent;
  std::set<std::string> charged_jobs_;
  std::map<std::string, int64_t> charged_;

  // The chain.
  int64_t block_ = 0;
  int64_t moved_ = 0;
  std::map<std::pair<std::string, int64_t>, int64_t> redeemed_;
  std::map<std::string, Observation> last_seen_;
  std::string revoked_;
  // The allowance whose redemption is on its way.
  std::string sender_;
};

TEST(AccountsStateMachine, NoCentIsDoubledOrLost) {
  const int seeds = std::getenv("TOLLBOX_TEST_LONG") != nullptr ? 100 : 5;
  int64_t moved = 0;
  for (int seed = 1; seed <= seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Simulation simulation(seed);
    for (int step = 0; step < kSteps && !HasFailure(); ++step) {
      SCOPED_TRACE(absl::StrCat("step ", step));
      simulation.Step();
      simulation.CheckPromises();
    }
    moved += simulation.Drain();
  }
  EXPECT_GE(moved, seeds * kDailyLimit) << "the runs hardly reached a redemption";
}

}  // namespace
}  // namespace tollbox::payment
