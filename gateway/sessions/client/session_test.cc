#include "gateway/sessions/client/session.h"

#include "common/testing/support.h"

namespace tollbox::gateway {
namespace {

TEST(LostSession, SaysWhy) {
  Session lost;
  lost.set_state(session::v1::STATE_LOST);
  EXPECT_THAT(CheckActive(lost).error().detail(), testing::HasSubstr("its sandbox failed"));
  lost.mutable_save_time()->set_seconds(1);
  EXPECT_THAT(CheckActive(lost).error().detail(), testing::HasSubstr("could not read its files"));
  EXPECT_EQ(CheckActive(lost).error().code(), "session_lost");
}

}  // namespace
}  // namespace tollbox::gateway
