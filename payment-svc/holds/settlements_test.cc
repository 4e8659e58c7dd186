#include "payment-svc/accounts/testing/rig.h"

namespace tollbox::payment {
namespace {

class SettlementsTest : public testing::Test, public AccountsRig {
 protected:
  Payment Queue(const Order& order) { return Capture(Grant(order).attempt).value(); }
};

TEST_F(SettlementsTest, ArrivalsChangeOnlyWhatIsUndecidedAndAreLoggedOnce) {
  const std::vector payments = {Queue(Paying("c", "1")), Queue(Paying("b", "2")),
                                Queue(Paying("a", "3")), Grant(Paying("held", "4")).payment};
  Decide("b", Refused{.reason = "no", .final = true});
  Decide("a", Arrived{"earlier", 1});

  for (int replica = 0; replica < 2; ++replica) {
    ASSERT_OK(settlements.RecordArrivals(payments, {"batch", 2}));
  }

  EXPECT_EQ(test::Must(settlements.Get("c")).reference, "batch");
  EXPECT_EQ(test::Must(settlements.Get("a")).reference, "earlier");
  EXPECT_EQ(StateOf("b"), State::kFailed);
  EXPECT_EQ(StateOf("held"), State::kHeld);
  EXPECT_EQ(Query("SELECT * FROM outbox").size(), 2);
  EXPECT_EQ(settlements.JustPaid(payments[0]).value().reference, "batch");
  EXPECT_FALSE(settlements.JustPaid(payments[1]));
  EXPECT_EQ(settlements.JustPaid(payments[2]).value().reference, "earlier");
}

TEST_F(SettlementsTest, EachPurchaseOfCreditInABatchGetsItsOwnAmount) {
  const std::vector payments = {Queue(Buying("z", 5 * kCent)), Queue(Paying("job", "other")),
                                Queue(Buying("a", 7 * kCent))};
  ASSERT_OK(settlements.RecordArrivals(payments, {"batch", 1}));
  EXPECT_EQ(StatementOf(payments[0].job_id).balance, 5 * kCent);
  EXPECT_EQ(StatementOf(payments[2].job_id).balance, 7 * kCent);
  EXPECT_EQ(Query("SELECT * FROM accounts").size(), 2);
}

TEST_F(SettlementsTest, AWatcherHearsOfAnArrivalEvenIfItComesLate) {
  const std::vector payments = {Queue(Paying("early", "1")), Queue(Paying("late", "2"))};
  const Latch early = settlements.Watch("early");
  const Latch other = settlements.Watch("other");
  ASSERT_OK(settlements.RecordArrivals(payments, {"batch", 1}));
  EXPECT_TRUE(early.IsSet());
  EXPECT_TRUE(settlements.Watch("late").IsSet());
  EXPECT_FALSE(other.IsSet());
}

}  // namespace
}  // namespace tollbox::payment
