#include "payment-svc/chain/gas.h"

#include <gtest/gtest.h>

namespace tollbox::payment {
namespace {

TEST(Fees, LeaveRoomForTheBaseFeeToRiseButNeverPassTheCeiling) {
  EXPECT_EQ(Fees::Market(100, 10, 1000), (Fees{.max = 210, .priority = 10}));
  EXPECT_EQ(Fees::Market(100, INT64_MAX, 105), (Fees{.max = 105, .priority = 5}));
  EXPECT_EQ(Fees::Market(INT64_MAX, 10, 105), std::nullopt);
}

TEST(Fees, RiseEnoughToReplaceATransaction) {
  const Fees sent{.max = 800, .priority = 0};
  EXPECT_EQ(sent.Raised({.max = 10, .priority = 0}, 1000), (Fees{.max = 901, .priority = 1}));
  EXPECT_EQ(sent.Raised({.max = 950, .priority = 9}, 1000), (Fees{.max = 950, .priority = 9}));
  EXPECT_EQ(sent.Raised({}, 900), std::nullopt);
}

}  // namespace
}  // namespace tollbox::payment
