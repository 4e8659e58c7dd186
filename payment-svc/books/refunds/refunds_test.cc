#include "payment-svc/books/refunds/refunds.h"

#include <thread>

#include "common/rpc/time.h"
#include "payment-svc/accounts/testing/rig.h"
#include "payment-svc/books/pruner.h"

namespace tollbox::payment {
namespace {

class RefundsTest : public testing::Test, protected AccountsRig {
 protected:
  void ReleaseUnstarted(const v1::Attempt& attempt) {
    Release(attempt, /*delivered=*/false, /*never_started=*/true);
  }

  // Holds, is paid, and starts.
  v1::Attempt Start(const Order& order) {
    const v1::Attempt attempt = Grant(order).attempt;
    const Payment payment = Capture(attempt).value();
    if (order.BringsPayment()) Decide(payment.claim.id, Arrived{"hash", 0});
    EXPECT_TRUE(MarkStarted(attempt));
    return attempt;
  }

  // Gives the code of the answer.
  std::string End(const v1::Attempt& attempt,
                  v1::RefundReason reason = v1::REFUND_REASON_RESULT_LOST) {
    v1::RefundRequest request;
    request.set_job_id(attempt.job_id());
    request.set_attempt(attempt.number());
    request.set_reason(reason);
    return test::Must(refunds_.Record(request)).answer().code();
  }

  absl::Status GiveBack(const v1::Attempt& attempt, int unused, int bought) {
    v1::RefundRequest request;
    request.set_job_id(attempt.job_id());
    request.set_reason(v1::REFUND_REASON_UNUSED_TIME);
    *request.mutable_unused() = rpc::ToProto(absl::Hours(unused));
    *request.mutable_bought() = rpc::ToProto(absl::Hours(bought));
    return refunds_.Record(request).status();
  }

  Refund RefundOf(const v1::Attempt& attempt) {
    return test::Must(refunds_.Find(attempt.job_id())).value_or(Refund());
  }
  size_t DueCount() { return test::Must(refunds_.Due("chain/1")).size(); }
  int64_t Total(std::string_view query) { return Query(query)[0].Integer("sum"); }
  void Sweep(const ReceiptTerms& receipts = {}) {
    ASSERT_OK(refunds_.Sweep([&](const auto&) { return receipts; }));
  }

  Refunds refunds_{*database, {{"chain/1", 1}, {"cards", kCent}}, metrics, [this] { return now; }};
};

TEST_F(RefundsTest, OnlyOneAttemptEverStartsAJob) {
  for (const auto& order : {Paying("a"), Free("key")}) {
    const Granted first = Grant(order);
    EXPECT_FALSE(first.started);
    EXPECT_TRUE(MarkStarted(first.attempt));
    EXPECT_TRUE(MarkStarted(first.attempt));
    Pass(kLease);
    EXPECT_FALSE(MarkStarted(first.attempt));

    const Granted second = Grant(order.IsFree() ? Free("key") : order);
    EXPECT_TRUE(second.started);
    EXPECT_FALSE(MarkStarted(second.attempt));
    ReleaseUnstarted(second.attempt);
    EXPECT_TRUE(Grant(order.IsFree() ? Free("key") : order).started);
  }
}

TEST_F(RefundsTest, AnAttemptThatStartedNothingTakesItsMarkBack) {
  const v1::Attempt first = Start(Paying("a"));
  ReleaseUnstarted(first);
  Pass(2 * kRetryWindow);
  Sweep();

  const Granted second = Grant(Paying("a"));
  EXPECT_FALSE(second.started);
  EXPECT_FALSE(MarkStarted(first));
  EXPECT_TRUE(MarkStarted(second.attempt));
}

TEST_F(RefundsTest, ALaterAttemptGetsTheWholeDecision) {
  v1::CaptureRequest request;
  *request.mutable_attempt() = Grant(Paying("a")).attempt;
  request.mutable_decision()->set_rule("tools.exec");
  request.mutable_decision()->set_approved(true);
  request.mutable_decision()->add_checks()->set_name("scanner");
  ASSERT_OK(holds.Capture(std::array{&std::as_const(request)}));
  Pass(kLease);

  EXPECT_EQ(Grant(Paying("a")).decision.SerializeAsString(),
            request.decision().SerializeAsString());
}

TEST_F(RefundsTest, ALostResultIsFinalAndIsRefundedOnce) {
  const std::string account = OpenCredit(5 * kCent);
  const v1::Attempt attempt = Start(Drawing(account, "request", "key"));
  {
    std::vector<std::jthread> racers(4);
    for (auto& racer : racers)
      racer = std::jthread([&] { EXPECT_EQ(End(attempt), "result_lost"); });
  }

  EXPECT_EQ(Total("SELECT sum(spent) FROM accounts"), 0);
  EXPECT_EQ(RefundOf(attempt).reference, "account:" + account);
  EXPECT_EQ(Summary(Hold(Drawing(account, "request", "key"))), "result_lost");
  EXPECT_FALSE(Capture(attempt));
  EXPECT_FALSE(MarkStarted(attempt));
}

TEST_F(RefundsTest, AJobThatCostNothingEndsWithNoMoneyMoving) {
  const v1::Attempt free = Start(Free("key"));
  const v1::Attempt uncaptured = Grant(Paying("a")).attempt;
  EXPECT_EQ(End(free), "result_lost");
  EXPECT_EQ(End(uncaptured, v1::REFUND_REASON_CANNOT_RUN), "refunded");

  EXPECT_EQ(Summary(Hold(Free("key"))), "result_lost");
  EXPECT_EQ(Summary(Hold(Paying("a"))), "refunded");
  EXPECT_TRUE(Query("SELECT FROM refunds").empty());
}

TEST_F(RefundsTest, AJobIsNeverBothDeliveredAndRefunded) {
  const v1::Attempt first = Start(Paying("a"));
  Pass(kLease);
  const v1::Attempt second = Grant(Paying("a")).attempt;
  EXPECT_FALSE(Capture(first));
  Pass(kLease);
  const v1::Attempt third = Grant(Paying("a")).attempt;

  EXPECT_EQ(End(second), "unavailable");
  Release(third, /*delivered=*/true);
  EXPECT_EQ(End(third), "unavailable");
  EXPECT_EQ(RefundOf(first).amount, 0);
}

TEST_F(RefundsTest, TheSweepRefundsOnlyAStartedJobWithNoResultThatNobodyRetries) {
  const v1::Attempt lost = Start(Paying("lost", "1")), stored = Start(Paying("stored", "2"));
  const v1::Attempt retried = Start(Paying("retried", "3"));
  Pass(kRetryWindow);
  Sweep();
  EXPECT_EQ(DueCount(), 0);

  Pass(absl::Seconds(1));
  EXPECT_FALSE(refunds_.Sweep([](const auto&) { return absl::UnavailableError(""); }).ok());
  ASSERT_OK(refunds_.Sweep([&](const auto&) {
    Grant(Paying("retried", "3"));
    return ReceiptTerms{{stored.job_id(), {}}};
  }));
  Sweep();

  EXPECT_EQ(RefundOf(lost).amount, kCent);
  EXPECT_EQ(RefundOf(stored).amount, 0);
  EXPECT_EQ(RefundOf(retried).amount, 0);
  EXPECT_EQ(Summary(Hold(Paying("lost", "1"))), "result_lost");
}

TEST_F(RefundsTest, TheSweepRefundsAPaidJobThatNobodyCollectsInADay) {
  const auto owe = [&](const Order& order) {
    const v1::Attempt attempt = Start(order);
    ReleaseUnstarted(attempt);
    return attempt;
  };
  Order credit = Paying("credit", "3");
  credit.credit_for = "";
  const v1::Attempt owed = owe(Paying("owed", "1")), stored = owe(Paying("stored", "2"));
  owe(credit);
  Capture(Grant(Paying("unpaid", "4")).attempt);
  Pass(absl::Hours(24));
  Sweep();
  EXPECT_EQ(DueCount(), 0);

  Pass(absl::Seconds(1));
  Sweep({{stored.job_id(), {}}});
  ASSERT_OK(refunds_.Sweep([](const auto&) { return absl::InternalError("nothing is left"); }));

  EXPECT_EQ(RefundOf(owed).amount, kCent);
  EXPECT_EQ(Query("SELECT FROM jobs WHERE refunded").size(), 1);
  EXPECT_EQ(Summary(Hold(Paying("owed", "1"))), "refunded");
}

TEST_F(RefundsTest, UnusedTimeGoesBackOnceAndLeavesTheReplyToBeReplayed) {
  const v1::Attempt attempt = Complete(Paying("a"), true).attempt;
  EXPECT_TRUE(absl::IsInvalidArgument(GiveBack(attempt, 1, 0)));
  ASSERT_OK(GiveBack(attempt, 0, 3));
  ASSERT_OK(GiveBack(attempt, 1, 3));
  ASSERT_OK(GiveBack(attempt, 3, 3));

  EXPECT_EQ(RefundOf(attempt).amount, 3334);
  EXPECT_FALSE(test::Must(refunds_.RecordForOperator(attempt.job_id())));
  EXPECT_TRUE(Grant(Paying("a")).delivered);
}

TEST_F(RefundsTest, AShareIsNeverMoreThanThePriceAndForACardIsWholeCents) {
  Order card = Paying("card", "2");
  card.claim.rail = "cards";
  card.claim.terms.set_amount(60 * kCent);
  const v1::Attempt by_card = Complete(card, true).attempt;
  const v1::Attempt by_wallet = Complete(Paying("a"), true).attempt;
  ASSERT_OK(GiveBack(by_card, 1, 7));
  ASSERT_OK(GiveBack(by_wallet, 25, 24));

  EXPECT_EQ(RefundOf(by_card).amount, 9 * kCent);
  EXPECT_EQ(RefundOf(by_wallet).amount, kCent);
}

TEST_F(RefundsTest, ARefundComesOffADebtThatIsNotRedeemed) {
  const std::string account = OpenAllowance(10 * kCent);
  const v1::Attempt whole = Start(Drawing(account)), half = Start(Drawing(account));
  now += absl::Hours(1);
  const Observation seen = AllowanceOf(account).seen;
  const RedemptionBatch stale = Review(account, seen).value();

  End(whole);
  ASSERT_OK(GiveBack(half, 1, 2));

  EXPECT_EQ(AllowanceOf(account).owed, kCent / 2);
  EXPECT_EQ(test::Must(refunds_.Unlogged()).size(), 2);
  EXPECT_FALSE(Send(account, stale));
  EXPECT_EQ(Review(account, seen).value().amount, kCent / 2);
}

TEST_F(RefundsTest, ARefundWaitsForTheRedemptionThatCarriesItsDebt) {
  const std::string account = OpenAllowance(10 * kCent);
  const v1::Attempt attempt = Start(Drawing(account));
  now += absl::Hours(1);
  const Redemption sent = Send(account, Review(account, AllowanceOf(account).seen).value()).value();
  End(attempt);
  const Refund waiting = RefundOf(attempt);
  EXPECT_FALSE(test::Must(refunds_.DeductFromDebt(waiting)));

  ASSERT_OK(redemptions.RecordFailure(sent));

  EXPECT_TRUE(test::Must(refunds_.DeductFromDebt(waiting)));
  EXPECT_FALSE(test::Must(refunds_.DeductFromDebt(waiting)));
  EXPECT_EQ(AllowanceOf(account).owed, 0);
}

TEST_F(RefundsTest, ARefundWaitsForItsPaymentAndIsVoidIfThatFails) {
  for (const char* id : {"arrives", "fails"}) {
    const v1::Attempt attempt = Grant(Paying(id, id)).attempt;
    Capture(attempt);
    End(attempt, v1::REFUND_REASON_CANNOT_RUN);
  }
  EXPECT_EQ(DueCount(), 0);
  Decide("arrives", Arrived{"hash", 0});
  Decide("fails", Refused{.final = true});
  EXPECT_EQ(DueCount(), 1);

  Pass(2 * Pruner::kRetention);
  Pruner(*database, [](const auto&) { return ReceiptTerms(); }, [this] { return now; }).Step();
  EXPECT_EQ(Total("SELECT sum(amount) FROM refunds"), kCent);
  EXPECT_EQ(Query("SELECT FROM jobs").size(), 1);
}

TEST_F(RefundsTest, ARefundThatIsPostponedIsOutOfTheWayUntilTheOperatorAsks) {
  const v1::Attempt attempt = Start(Paying("a"));
  End(attempt);
  ASSERT_OK(refunds_.Postpone(RefundOf(attempt), absl::Minutes(1), "too dear"));
  EXPECT_EQ(DueCount(), 0);
  EXPECT_FALSE(RefundOf(attempt).ordered);

  EXPECT_TRUE(test::Must(refunds_.Expedite(attempt.job_id())));
  EXPECT_EQ(DueCount(), 1);
  EXPECT_TRUE(RefundOf(attempt).ordered);
}

}  // namespace
}  // namespace tollbox::payment
