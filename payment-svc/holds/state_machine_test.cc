// Drives holds with random steps from callers, gateways, a settler and the sweep of lost results,
// any of which may be late.
#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <random>

#include "payment-svc/books/refunds/refunds.h"
#include "payment-svc/holds/testing/rig.h"

namespace tollbox::payment {
namespace {

constexpr int kSteps = 300;
constexpr int kPayments = 14;
constexpr int64_t kStartingBalance = 5 * kCent;

class Simulation : HoldsRig {
 public:
  explicit Simulation(int seed) : random_(seed) {}

  void Step() {
    const size_t choice = Pick(17);
    if (choice < 4 || attempts_.empty()) return Call();
    if (choice < 7) return TryCapture(AnyAttempt());
    if (choice < 9) return Settle();
    if (choice < 11) return TryRelease(AnyAttempt());
    if (choice < 14) return TryStart(AnyAttempt());
    if (choice < 15) return Pick(2) == 0 ? GiveUp(AnyAttempt()) : Sweep();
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

    for (const postgres::Row& job : Query(R"(
        SELECT jobs.id, jobs.payment_id, delivered, refunded, state, refunds.amount FROM jobs
        JOIN payments ON payments.id = jobs.payment_id
        LEFT JOIN refunds ON refunds.job_id = jobs.id)")) {
      ASSERT_FALSE(job.Flag("delivered") && job.Flag("refunded"));
      if (job.Flag("refunded")) ended_.insert(job.Text("id"));
      ASSERT_EQ(job.Flag("refunded"), ended_.contains(job.Text("id")));
      if (job.Text("state") != "paid") continue;
      ASSERT_EQ(job.Integer("amount"), job.Flag("refunded") ? kCent : 0);
    }
  }

  // With no more calls, every hold ends, every capture is finished and reported, and every job that
  // started has a result or has ended.
  void Drain(size_t& paid, size_t& refunded) {
    Pass(absl::Hours(24));
    Sweep();
    for (const Payment& payment : test::Must(settlements.Due("test", "chain/1"))) Pay(payment);
    EXPECT_TRUE(
        Query("SELECT FROM payments WHERE state NOT IN ('released', 'paid', 'failed')").empty());
    EXPECT_EQ(Query("SELECT FROM outbox").size(), paid_.size());
    CheckPromises();
    for (const std::string& job : std::views::keys(started_by_)) {
      EXPECT_TRUE(results_.contains(job) || ended_.contains(job));
    }
    paid += paid_.size();
    refunded += Query("SELECT FROM refunds").size();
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
    ASSERT_FALSE(ended_.contains(job));
    ASSERT_EQ(granted->started, started_by_.contains(job));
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
    ASSERT_FALSE(ended_.contains(attempt.job_id()));
    captured_.insert(payment->claim.id);
    // As a gateway does, it delivers only a stored result, and only once it is told of the payment.
    if (payment->state == State::kPaid && results_.contains(attempt.job_id()) && Pick(2) == 0) {
      Release(attempt, /*delivered=*/true);
    }
  }

  void TryStart(const v1::Attempt& attempt) {
    if (!MarkStarted(attempt)) return;
    const std::string& job = attempt.job_id();
    ASSERT_FALSE(ended_.contains(job));
    ASSERT_EQ(started_by_.try_emplace(job, attempt.number()).first->second, attempt.number())
        << "a job started twice";
    if (Pick(2) == 0) results_.try_emplace(job);
  }

  void GiveUp(const v1::Attempt& attempt) {
    const std::string& job = attempt.job_id();
    if (!started_by_.contains(job) || results_.contains(job)) return;
    v1::RefundRequest request;
    request.set_job_id(job);
    request.set_attempt(attempt.number());
    request.set_reason(v1::REFUND_REASON_RESULT_LOST);
    ASSERT_EQ(
        test::Must(refunds_.Record(request)).answer().code(),
        attempt.number() == newest_[job] || ended_.contains(job) ? "result_lost" : "unavailable");
  }

  void Sweep() {
    if (Pick(4) == 0) Pass(2 * kRetryWindow);
    ASSERT_OK(refunds_.Sweep([&](const auto&) { return results_; }));
  }

  void TryRelease(const v1::Attempt& attempt) {
    const auto held = [&] { return Query("SELECT FROM payments WHERE state = 'held'").size(); };
    const size_t before = held();
    const std::string& job = attempt.job_id();
    const bool never_started = !results_.contains(job) && Pick(3) == 0;
    Release(attempt, /*delivered=*/false, never_started);
    if (attempt.number() != newest_[job]) {
      ASSERT_EQ(held(), before);
    } else if (never_started && started_by_.contains(job) && started_by_[job] == attempt.number()) {
      started_by_.erase(job);
    }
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
  // By job: the attempt that started it, what the ledger has, and those that were given up.
  std::map<std::string, int> started_by_;
  ReceiptTerms results_;
  std::set<std::string> ended_;
  Refunds refunds_{*database, {{"chain/1", 1}}, metrics, [this] { return now; }};
};

TEST(HoldsStateMachine, NoCaptureIsDoubledOrLost) {
  const int seeds = std::getenv("TOLLBOX_TEST_LONG") != nullptr ? 200 : 8;
  size_t paid = 0, refunded = 0;
  for (int seed = 1; seed <= seeds && !HasFailure(); ++seed) {
    Simulation simulation(seed);
    for (int step = 0; step < kSteps && !HasFailure(); ++step) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", step));
      simulation.Step();
      simulation.CheckPromises();
    }
    simulation.Drain(paid, refunded);
  }
  EXPECT_GE(paid, static_cast<size_t>(seeds)) << "the runs hardly reached a payment";
  EXPECT_GE(refunded, static_cast<size_t>(seeds / 2)) << "the runs hardly reached a refund";
}

}  // namespace
}  // namespace tollbox::payment
