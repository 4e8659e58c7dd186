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

TEST(GasPrice, CountsGasAndData) {
  // 0.01 gwei for gas, and a tenth as much again for a lone transfer's data.
  const GasPrice price{.per_gas = 10'000'000, .data_fee = 90'000'000'000};
  EXPECT_EQ(price.CostOf({}, 4000), 3600 + 360);
  EXPECT_EQ(price.CostOf({.gas = 180'000, .data_bytes = 876}, 4000), 7200 + 3 * 360);
  EXPECT_EQ(price.CostOf({}, 0), 0);
  EXPECT_EQ((GasPrice{INT64_MAX, INT64_MAX}.CostOf({}, 1'000'000)), 1'000'000'000'000'000);
}

}  // namespace
}  // namespace tollbox::payment
