#include "payment-svc/rails/core/breakers.h"

#include <gtest/gtest.h>

namespace tollbox::payment {
namespace {

class BreakersTest : public testing::Test {
 protected:
  using enum Breakers::Ruling;

  absl::Time now_ = absl::UnixEpoch();
  telemetry::Registry metrics_;
  Breakers breakers_{metrics_, [this] { return now_; }};
};

TEST_F(BreakersTest, StopOneMethodUntilAPaymentArrives) {
  breakers_.Trip("card", "the key is revoked");
  EXPECT_EQ(breakers_.Admit("card"), kRefuse);
  EXPECT_EQ(breakers_.Admit("coin"), kAdmit);
  breakers_.Reset("card");
  EXPECT_EQ(breakers_.Admit("card"), kAdmit);
}

TEST_F(BreakersTest, AllowOneTrialAtATimeAndOneAMinuteHoweverOftenTheyAreTripped) {
  breakers_.Trip("card", "the key is revoked");
  int trials_in_last_hour = 0;
  for (int second = 1; second <= 7200; ++second) {
    now_ += absl::Seconds(1);
    breakers_.Trip("card", "the key is revoked");
    const Breakers::Ruling first = breakers_.Admit("card");
    ASSERT_NE(first, kAdmit);
    if (second == 1) ASSERT_EQ(first, kTrial);
    if (second > 3600 && first == kTrial) ++trials_in_last_hour;
    ASSERT_EQ(breakers_.Admit("card"), kRefuse);
  }
  EXPECT_EQ(trials_in_last_hour, 60);
}

}  // namespace
}  // namespace tollbox::payment
