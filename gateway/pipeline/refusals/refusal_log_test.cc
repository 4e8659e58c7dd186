#include "gateway/pipeline/refusals/refusal_log.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

namespace tollbox::gateway {
namespace {

const absl::Time kStart = absl::FromUnixSeconds(1'800'000'000);

TEST(EventBudget, OneCallersFloodIsCutShortAndCounted) {
  EventBudget budget;
  int taken = 0;
  for (int i = 0; i < 1000; ++i) taken += budget.Take("runaway", kStart) ? 1 : 0;
  EXPECT_EQ(taken, EventBudget::kPerCallerPerMinute);
  EXPECT_EQ(budget.Take("other", kStart), 1000 - taken);
  EXPECT_EQ(budget.Take("runaway", kStart + absl::Minutes(1)), 0);
}

TEST(EventBudget, ManyCallersShareOneBound) {
  EventBudget budget;
  int taken = 0;
  for (int i = 0; i < 1000; ++i) taken += budget.Take(absl::StrCat(i), kStart) ? 1 : 0;
  EXPECT_EQ(taken, EventBudget::kPerMinute);
  budget.Omit(2);
  EXPECT_EQ(budget.Take("next", kStart + absl::Minutes(1)), 1002 - taken);
}

}  // namespace
}  // namespace tollbox::gateway
