#include <thread>

#include "payment-svc/holds/testing/rig.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

class HoldsTest : public testing::Test, public HoldsRig {
 protected:
  // Sends all the orders at once, and counts how each ended.
  std::map<std::string, int> Race(const std::vector<Order>& orders, int64_t balance) {
    std::vector<std::string> summaries(orders.size());
    {
      std::vector<std::jthread> threads;
      threads.reserve(orders.size());
      for (size_t i = 0; i < orders.size(); ++i) {
        threads.emplace_back(
            [&, i] { summaries[i] = Summary(Hold(orders[i], {.balance = balance})); });
      }
    }
    std::map<std::string, int> counts;
    for (const std::string& summary : summaries) ++counts[summary];
    return counts;
  }

  const Funds spent_{.unusable = Decline(reason::kSpent)};
};

using Counts = std::map<std::string, int>;

TEST_F(HoldsTest, ALiveClaimIsFollowedWithoutCheckingItsFunds) {
  const Granted first = Complete(Paying("a"), true);
  const Granted again = std::get<Granted>(Hold(Paying("a"), spent_));
  EXPECT_TRUE(again.delivered);
  EXPECT_EQ(again.attempt.job_id(), first.attempt.job_id());
}

TEST_F(HoldsTest, AReleasedClaimIsCheckedAgainAndKeepsItsJob) {
  const Granted first = Grant(Paying("a"));
  Release(first.attempt, false);
  EXPECT_EQ(Summary(Hold(Paying("a"), spent_)), reason::kSpent);
  const Granted second = Grant(Paying("a"));
  EXPECT_EQ(second.attempt.job_id(), first.attempt.job_id());
  EXPECT_EQ(second.attempt.number(), 2);
}

TEST_F(HoldsTest, APaymentOrKeyIsBoundToItsRequest) {
  Release(Grant(Paying("a", "one")).attempt, false);
  EXPECT_EQ(Summary(Hold(Paying("a", "two"))), "conflict");
  Complete(Paying("b", "one", "key"), true);
  EXPECT_EQ(Summary(Hold(Paying("c", "two", "key"))), "conflict");
}

TEST_F(HoldsTest, APublicPaymentAloneDoesNotUnlockAKeyedResult) {
  Complete(Paying("a", "request", "key"), true);
  EXPECT_EQ(Summary(Hold(Paying("a"))), "conflict");
  EXPECT_EQ(Summary(Hold(Paying("a", "request", "guess"))), "conflict");
  EXPECT_EQ(Summary(Hold(Paying("seen on chain", "request", "key"), spent_)), reason::kSpent);
}

TEST_F(HoldsTest, ACopyOfAPaymentUnlocksNothingUnlessItHasALongKey) {
  for (const std::string key : {"", "guessable", "sixteen-or-more-"}) {
    const Order order = Paying("p" + key, "r" + key, key);
    Order copy = order;
    copy.sender_proof = "a stranger's";
    Complete(order, true);
    EXPECT_EQ(Summary(Hold(copy)), key.size() < 16 ? "conflict" : "granted") << key;
    EXPECT_EQ(Summary(Hold(order)), "granted") << key;
  }
}

// Its payer may submit one that we left unspent.
TEST_F(HoldsTest, ACopyOfASparePaymentUnlocksNothing) {
  Complete(Paying("a"), false);
  Order spare = Paying("spare");
  Complete(spare, true);
  spare.sender_proof = "a stranger's";
  EXPECT_EQ(Summary(Hold(spare)), "conflict");
}

TEST_F(HoldsTest, APaymentThatCameWithNoProofIsNotRepeatedByHavingNone) {
  Order order = Paying("a");
  order.sender_proof.clear();
  Complete(order, true);
  EXPECT_EQ(Summary(Hold(order)), "conflict");
}

TEST_F(HoldsTest, ANewKeyNeverGetsAnOldResult) {
  for (const std::string first_key : {"", "old"}) {
    const std::string request = "request " + first_key, key = "new " + first_key;
    const std::string lost =
        Complete(Paying("a" + first_key, request, first_key), false).attempt.job_id();
    EXPECT_EQ(Summary(Hold(Paying("a" + first_key, request, key))), "conflict");
    EXPECT_NE(Complete(Paying("b" + first_key, request, key), true).attempt.job_id(), lost);

    Order stock = Paying("c" + first_key, request, "challenge " + first_key);
    stock.key_is_from_offer = true;
    EXPECT_EQ(Grant(stock).attempt.job_id(), lost);
  }
}

TEST_F(HoldsTest, AKeyHasOneJobAndOneLivePayment) {
  const Granted first = Complete(Paying("a", "request", "key"), true);
  const Granted replay = std::get<Granted>(Hold(Paying("b", "request", "key"), {.balance = 0}));
  EXPECT_EQ(replay.attempt.job_id(), first.attempt.job_id());
  EXPECT_EQ(replay.payment.claim.id, "a");
  EXPECT_EQ(StateOf("b"), State::kReleased);
}

TEST_F(HoldsTest, AFreshPaymentReplacesOnlyOneThatIsReleasedOrFinallyFailed) {
  const Granted first = Grant(Paying("a", "request", "key"));
  Capture(first.attempt);
  Decide("a", Refused{.reason = "declined"});
  Release(first.attempt, false);
  const Granted second = Grant(Paying("b", "request", "key"));
  EXPECT_EQ(Capture(second.attempt)->claim.id, "a");
  EXPECT_EQ(StateOf("a"), State::kQueued);

  Decide("a", Refused{.reason = "expired", .final = true});
  Release(second.attempt, false);
  EXPECT_EQ(Summary(Hold(Paying("a", "request", "key"))), "expired");
  const Granted third = Grant(Paying("b", "request", "key"));
  EXPECT_EQ(third.attempt.job_id(), first.attempt.job_id());
  EXPECT_EQ(Capture(third.attempt)->claim.id, "b");
}

TEST_F(HoldsTest, ARepeatWaitsForTheFirstOrResumesIt) {
  const Granted first = Grant(Paying("a"));
  Capture(first.attempt);
  Pass(kLease / 2);
  ASSERT_OK(holds.Renew(first.attempt, false));
  Pass(kLease / 2);
  EXPECT_EQ(Summary(Hold(Paying("a"))), "busy");
  Pass(kLease);
  const Granted second = Grant(Paying("a"));
  EXPECT_EQ(second.payment.state, State::kQueued);
  EXPECT_EQ(second.decision.rule(), "default");
}

TEST_F(HoldsTest, AnOlderAttemptCanNeitherCaptureNorRelease) {
  const Granted first = Grant(Paying("a"));
  Pass(kLease);
  EXPECT_EQ(StateOf("a"), State::kReleased);
  EXPECT_FALSE(Capture(first.attempt));
  Grant(Paying("a"));
  EXPECT_FALSE(Capture(first.attempt));
  Release(first.attempt, false);
  EXPECT_EQ(StateOf("a"), State::kHeld);
}

TEST_F(HoldsTest, RacingOrdersStartOneAttempt) {
  EXPECT_EQ(Race(std::vector(16, Paying("a")), 100 * kCent),
            (Counts{{"granted", 1}, {"busy", 15}}));
  std::vector<Order> keyed;
  keyed.reserve(16);
  for (int i = 0; i < 16; ++i) keyed.push_back(Paying(std::to_string(i), "other", "key"));
  EXPECT_EQ(Race(keyed, 100 * kCent), (Counts{{"granted", 1}, {"busy", 15}}));
  EXPECT_EQ(Query("SELECT FROM jobs").size(), 2U);
}

TEST_F(HoldsTest, OneCentBuysOneJob) {
  std::vector<Order> orders;
  orders.reserve(8);
  for (int i = 0; i < 8; ++i) orders.push_back(Paying(std::to_string(i)));
  EXPECT_EQ(Race(orders, kCent), (Counts{{"granted", 1}, {"insufficient_funds", 7}}));
}

TEST_F(HoldsTest, ABalanceIsReadWithItsBlock) {
  Capture(Grant(Paying("a")).attempt);
  Query("UPDATE payments SET state = 'sent'");
  EXPECT_EQ(Summary(Hold(Paying("b", "other"), {.balance = kCent, .block = 7})), "busy");
  Decide("a", Arrived{"hash", 7});
  EXPECT_EQ(Summary(Hold(Paying("b", "other"), {.balance = kCent, .block = 6})), reason::kFunds);
  EXPECT_EQ(Summary(Hold(Paying("b", "other"), {.balance = kCent, .block = 7})), "granted");
}

TEST_F(HoldsTest, AFreshPaymentCollectsALostReplyOnceAndForTenMinutes) {
  const Granted lost = Complete(Paying("a"), false);
  EXPECT_EQ(Complete(Paying("b"), true).attempt.job_id(), lost.attempt.job_id());
  EXPECT_EQ(StateOf("b"), State::kReleased);
  const Granted next = Complete(Paying("c"), false);
  EXPECT_NE(next.attempt.job_id(), lost.attempt.job_id());
  Pass(absl::Minutes(10));
  EXPECT_NE(Grant(Paying("d")).attempt.job_id(), next.attempt.job_id());
}

TEST_F(HoldsTest, AnOutageDoesNotUseUpTheTimeToCollectALostReply) {
  const Granted lost = Grant(Paying("a"));
  Capture(lost.attempt);
  Pass(absl::Hours(1));
  Decide("a", Arrived{"hash", 0});
  for (int retry = 0; retry < 3; ++retry) {
    Pass(absl::Minutes(9));
    EXPECT_EQ(Summary(Hold(Paying("b"), {.unusable = CannotSettle("down")})), "settlement_unknown");
  }
  EXPECT_EQ(Grant(Paying("b")).attempt.job_id(), lost.attempt.job_id());
}

TEST_F(HoldsTest, AfterARefillAFreshPaymentResumesTheJobThatWasDeclined) {
  Order first = Paying("a");
  first.claim.expires = now + absl::Minutes(5);
  const Granted declined = Grant(first);
  Capture(declined.attempt);
  Decide("a", Refused{.reason = "empty"});
  Release(declined.attempt, false);
  const Granted again = std::get<Granted>(Hold(Paying("b"), {.balance = kCent}));
  EXPECT_EQ(again.payment.claim.id, "a");
}

TEST_F(HoldsTest, AFreshPaymentWaitsForATwinThatMayHaveLostItsCaller) {
  const Granted first = Grant(Paying("a"));
  EXPECT_EQ(Summary(Hold(Paying("b"))), "granted");
  Capture(first.attempt);
  Pass(absl::Seconds(1));
  const Order later = Paying("c");
  EXPECT_EQ(Summary(Hold(later)), "busy");
  ASSERT_OK(holds.Renew(first.attempt, false));
  EXPECT_EQ(Summary(Hold(later)), "granted");
  ASSERT_OK(holds.Renew(first.attempt, true));
  EXPECT_EQ(Summary(Hold(Paying("d"))), "busy");
}

TEST_F(HoldsTest, FreeJobsRepeatByKeyAlone) {
  const Granted first = Grant(Free("key"));
  EXPECT_EQ(Capture(first.attempt)->state, State::kPaid);
  Release(first.attempt, false);
  EXPECT_NE(Grant(Free("")).attempt.job_id(), first.attempt.job_id());
  EXPECT_EQ(Grant(Free("key")).attempt.job_id(), first.attempt.job_id());
  EXPECT_TRUE(Query("SELECT FROM outbox UNION ALL SELECT FROM charges").empty());
}

TEST_F(HoldsTest, OnlyFailuresThatPayersCauseMakeAnyonePayFirst) {
  const auto from = [&](std::string payer, const std::string& id) {
    Order order = Paying(id, id);
    order.claim.payer = std::move(payer);
    return order;
  };
  const auto fail = [&](const Order& order, bool payers_fault) {
    Capture(Grant(order).attempt);
    Decide(order.claim.id, Refused{.reason = "no", .payers_fault = payers_fault});
  };
  Complete(from("regular", "a"), true);
  fail(from("unlucky", "b"), false);
  EXPECT_FALSE(Grant(from("unlucky", "c")).capture_first);
  fail(from("cheat", "d"), true);
  EXPECT_TRUE(Grant(from("cheat", "e")).capture_first);
  EXPECT_FALSE(Grant(from("stranger", "f")).capture_first);
  fail(from("another cheat", "g"), true);
  EXPECT_TRUE(Grant(from("stranger", "h")).capture_first);
  EXPECT_FALSE(Grant(from("regular", "i")).capture_first);
}

TEST_F(HoldsTest, ANewLocalChainAbandonsOnlyTheOldOnesPayments) {
  Capture(Grant(Paying("a")).attempt);
  ASSERT_OK(settlements.AbandonOtherInstances("chain/1"));
  ASSERT_OK(settlements.AbandonOtherInstances("other/2"));
  EXPECT_EQ(StateOf("a"), State::kQueued);
  ASSERT_OK(settlements.AbandonOtherInstances("chain/2"));
  EXPECT_EQ(StateOf("a"), State::kFailed);
}

}  // namespace
}  // namespace tollbox::payment
