#include "gateway/sessions/controls.h"

#include <csignal>

#include "common/testing/support.h"
#include "operations/schema.h"

namespace tollbox::gateway {
namespace {

absl::StatusOr<sandbox::v1::ControlCommandRequest> ReadControl(const Control& control,
                                                               std::string_view arguments) {
  sandbox::v1::ControlCommandRequest request;
  const absl::Status status = control.read(operations::Literal(arguments), request);
  if (!status.ok()) return status;
  return request;
}

TEST(Controls, InputIsTextOrBytesOrOnlyItsEnd) {
  EXPECT_EQ(test::Must(ReadControl(InputControl(), R"({"text": "a\u0003"})")).input().content(),
            "a\x03");
  EXPECT_EQ(test::Must(ReadControl(InputControl(), R"({"base64": "/w=="})")).input().content(),
            "\xff");
  EXPECT_TRUE(test::Must(ReadControl(InputControl(), R"({"close": true})")).input().close());
  for (const char* wrong : {"{}", R"({"text": "a", "base64": "YQ=="})", R"({"base64": "?"})"}) {
    EXPECT_THAT(ReadControl(InputControl(), wrong),
                test::FailsWith(absl::StatusCode::kInvalidArgument, "base64"));
  }
}

TEST(Controls, ASignalIsNamedAsKillTakesIt) {
  for (const char* spelling : {R"({"signal": "SIGINT"})", R"({"signal": "int"})"}) {
    EXPECT_EQ(test::Must(ReadControl(SignalControl(), spelling)).signal(), SIGINT);
  }
  EXPECT_THAT(ReadControl(SignalControl(), R"({"signal": "SIGSEGV"})"),
              test::FailsWith(absl::StatusCode::kInvalidArgument, "SIGTERM"));
}

}  // namespace
}  // namespace tollbox::gateway
