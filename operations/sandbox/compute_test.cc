#include "operations/sandbox/compute.h"

#include "common/testing/support.h"

namespace tollbox::operations {
namespace {

job::v1::Outcome Reporting(std::string_view reports) {
  job::v1::Outcome outcome;
  outcome.set_standard_error(reports);
  return outcome;
}

json::Value Render(const job::v1::Outcome& outcome) { return Compute().render({}, {}, outcome); }

TEST(Compute, OnlyTheExecutorCanSayThatCodeWasRejected) {
  job::v1::Outcome outcome = Reporting(R"({"error_type": "security_error", "error": "no"})"
                                       "\n");
  EXPECT_EQ(Render(outcome)["error_type"].Text(), "runtime_error");
  outcome.set_rejected(true);
  EXPECT_EQ(Render(outcome)["error_type"].Text(), "security_error");
}

TEST(Compute, AReportThatIsMissingOrCutIsARuntimeError) {
  for (const char* reports :
       {"", "\n", "[\n", "\xff\n", "{\"line\":1}\n", R"({"finished":true})"}) {
    const json::Value reply = Render(Reporting(reports));
    EXPECT_EQ(reply["success"].AsBool(), false) << reports;
    EXPECT_EQ(reply["error_type"].Text(), "runtime_error") << reports;
  }
}

TEST(Compute, ATimeoutSaysWhereTheCodeWasLastSeen) {
  job::v1::Outcome outcome = Reporting("{\"line\":1}\n{\"line\":7}\n");
  outcome.set_limit_exceeded(job::v1::LIMIT_WALL_TIME);
  EXPECT_EQ(Render(outcome)["error"].Text(),
            "The code did not finish in 5 seconds (last seen at line 7)");
}

TEST(Compute, CutsStdoutBetweenCharacters) {
  job::v1::Outcome outcome = Reporting("{\"finished\":true,\"result\":1}\n");
  outcome.set_standard_output(std::string(49'999, 'a') + "€");
  const json::Value reply = Render(outcome);
  EXPECT_EQ(reply["stdout"].Text(), std::string(49'999, 'a'));
  EXPECT_EQ(reply["truncated"].AsBool(), true);
  EXPECT_EQ(reply["result"].AsInteger(), 1);
}

}  // namespace
}  // namespace tollbox::operations
