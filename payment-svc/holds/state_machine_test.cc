// Drives holds with random steps from callers, gateways and a settler, any of which may be late.
#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <random>

#include "payment-svc/holds/testing/rig.h"

namespace tollbox::payment {
namespace {

constexpr int kSteps = 250;
constexpr int kPayments = 14;
constexpr int64_t kStartingBalance = 5 * kCent;

class Simulation : HoldsRig {
 public:
  explicit Simulation(int seed) : random_(seed) {}

  void Step() {
    const size_t choice = Pick(12);
    if (choice < 4 || attempts_.empty()) return Call();
    if (choice < 7) return TryCapture(AnyAttempt());
    if (choice < 9) return Settle();
    if (choice < 11) return TryRelease(AnyAttempt());
    now += kLease * static_cast<int>(Pick(3)) / 2;
    if (Pick(2) == 0) Pass(absl::ZeroDuration());
  }

  void CheckPromises() {
    std::map<std::string, int> live;
    int64_t promised = 0;
    for (const postgres::Row& row : Query("SELECT * FROM payments")) {
      const Payment payment = Payment::FromRow(row);
      const std::string& id = payment.claim.id;
      ASSERT_EQ(job_of_.try_emplace(id, payment.job_id).first->second, payment.job_id) << id;
      ASSERT_EQ(payment.state >= State::kQueued, captured_.contains(id))
          << "a stray or lost capture";
      ASSERT_EQ(payment.state == State::kPaid, paid_.contains(id)) << id;
      if (payment.state == State::kReleased || payment.state == State::kFailed) continue;
      ASSERT_EQ(++live[payment.job_id], 1) << "a job has two live payments";
      promised += kCent;
    }
    ASSERT_LE(promised, kStartingBalance);
  }

  // With no more calls, every hold ends, and every capture is finished and reported.
  size_t Drain() {
    Pass(absl::Hours(24));
    for (const Payment& payment : test::Must(settlements.Due("test", "chain/1"))) Pay(payment);
    EXPECT_TRUE(
        Query("SELECT FROM payments WHERE state NOT IN ('released', 'paid', 'failed')").empty());
    EXPECT_EQ(Query("SELECT FROM outbox").size(), paid_.size());
    CheckPromises();
    return paid_.size();
  }

 private:
  size_t Pick(size_t count) { return random_() % count; }

  // Mostly a recent one, so that jobs get somewhere.
  v1::Attempt AnyAttempt() {
    return attempts_[attempts_.size() - 1 - Pick(1 + Pick(attempts_.size()))];
  }

  void Call() {
    const size_t payment = Pick(kPayments);
    const size_t request = Pick(10) == 0 ? Pick(6) : payment % 6;
    const std::string key = payment % 2 == 0 ? absl::StrCat("key", payment % 6) : "";
    const Order order = Paying(absl::StrCat("p", payment), absl::StrCat("r", request), key);
    // The node may be a block behind.
    const int64_t block = std::max<int64_t>(0, std::ssize(paid_) - static_cast<int>(Pick(2)));
    const Verdict verdict =
        Hold(order, {.balance = kStartingBalance - block * kCent, .block = block});
    const auto* granted = std::get_if<Granted>(&verdict);
    if (granted == nullptr) return;

    const std::string& job = granted->attempt.job_id();
    ASSERT_EQ(request_of_.try_emplace(job, order.request_digest).first->second,
              order.request_digest);
    if (!key.empty()) ASSERT_EQ(job_of_.try_emplace(key, job).first->second, job);
    if (granted->delivered) {
      ASSERT_TRUE(paid_.contains(granted->payment.claim.id));
      return;
    }
    ASSERT_EQ(granted->attempt.number(), ++newest_[job]);
    attempts_.push_back(granted->attempt);
  }

  void TryCapture(const v1::Attempt& attempt) {
    const std::optional<Payment> payment = Capture(attempt);
    if (!payment) return;
    ASSERT_EQ(attempt.number(), newest_[attempt.job_id()]);
    captured_.insert(payment->claim.id);
  }

  void TryRelease(const v1::Attempt& attempt) {
    const auto held = [&] { return Query("SELECT FROM payments WHERE state = 'held'").size(); };
    const size_t before = held();
    Release(attempt, Pick(3) == 0);
    if (attempt.number() != newest_[attempt.job_id()]) ASSERT_EQ(held(), before);
  }

  void Settle() {
    const std::vector<Payment> due = test::Must(settlements.Due("test", "chain/1"));
    if (due.empty()) return;
    const Payment& payment = due[Pick(due.size())];
    const size_t choice = Pick(5);
    if (choice == 0) Pay(payment);
    // After a payment, this is a second replica's news that comes too late.
    const Fate fate =
        choice == 1 ? Fate(Undecided{}) : Refused{.reason = "no", .final = choice % 2 == 0};
    ASSERT_OK(settlements.Record(payment, fate));
  }

  void Pay(const Payment& payment) {
    paid_.insert(payment.claim.id);
    for (int replica = 0; replica < 2; ++replica) {
      ASSERT_OK(settlements.Record(payment, Arrived{"hash", std::ssize(paid_)}));
    }
  }

  std::mt19937 random_;
  std::vector<v1::Attempt> attempts_;
  std::map<std::string, int> newest_;
  // By payment and by key.
  std::map<std::string, std::string> job_of_;
  std::map<std::string, std::string> request_of_;
  std::set<std::string> captured_;
  std::set<std::string> paid_;
};

TEST(HoldsStateMachine, NoCaptureIsDoubledOrLost) {
  const int seeds = std::getenv("TOLLBOX_TEST_LONG") != nullptr ? 200 : 8;
  size_t paid = 0;
  for (int seed = 1; seed <= seeds && !HasFailure(); ++seed) {
    Simulation simulation(seed);
    for (int step = 0; step < kSteps && !HasFailure(); ++step) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", step));
      simulation.Step();
      simulation.CheckPromises();
    }
    paid += simulation.Drain();
  }
  EXPECT_GE(paid, static_cast<size_t>(seeds)) << "the runs hardly reached a payment";
}

}  // namespace
}  // namespace tollbox::payment
