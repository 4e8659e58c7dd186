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

TEST_F(BreakersTest, ATrialThatNeverReachesTheRailUsesUpNothing) {
  breakers_.Trip("card", "the key is revoked");
  now_ += absl::Seconds(1);
  EXPECT_EQ(breakers_.Admit("card"), kTrial);
  EXPECT_EQ(breakers_.Admit("card"), kTrial);
}

TEST_F(BreakersTest, TrialsThatAreRefusedSlowToOneAMinute) {
  breakers_.Trip("card", "the key is revoked");
  int trials_in_last_hour = 0;
  for (int second = 1; second <= 7200; ++second) {
    now_ += absl::Seconds(1);
    if (breakers_.Admit("card") == kRefuse) continue;
    breakers_.Trip("card", "the key is revoked");
    if (second > 3600) ++trials_in_last_hour;
  }
  EXPECT_EQ(trials_in_last_hour, 60);
}

}  // namespace
}  // namespace tollbox::payment
