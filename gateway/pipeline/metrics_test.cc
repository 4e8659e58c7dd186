#include "gateway/pipeline/metrics.h"

#include <gmock/gmock.h>

namespace tollbox::gateway {
namespace {

using testing::FieldsAre;

TEST(TrackRecord, ForgetsOldCallsButNotTheLastSuccess) {
  const absl::Time then = absl::FromUnixSeconds(1000);
  TrackRecord record;
  record.Note("exec", true, then);
  for (int i = 0; i < 99; ++i) record.Note("exec", false, then + absl::Seconds(1));
  EXPECT_THAT(record.Of("exec"), FieldsAre(100, 1, then));

  record.Note("exec", false, then + absl::Seconds(2));
  EXPECT_THAT(record.Of("exec"), FieldsAre(100, 0, then));
  EXPECT_THAT(record.Of("tools"), FieldsAre(0, 0, std::nullopt));
}

}  // namespace
}  // namespace tollbox::gateway
