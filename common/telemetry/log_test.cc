#include "common/telemetry/log.h"

#include <gmock/gmock.h>

namespace tollbox::log {
namespace {

TEST(Log, TextCannotForgeALine) {
  testing::internal::CaptureStderr();
  Warning("odd", {{"label", "a\"}\n{\\\x1b\xff€😀"}, {"count", 3}, {"paid", true}});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::EndsWith(
                  R"("label":"a\"}\u000a{\\\u001b\ufffd\u20ac\ud83d\ude00","count":3,"paid":true})"
                  "\n"));
}

}  // namespace
}  // namespace tollbox::log
