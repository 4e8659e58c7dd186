#include "executor-svc/tools/toolbox.h"

#include <latch>

#include "common/files/files.h"
#include "executor-svc/tools/pure.h"
#include "executor-svc/tools/testing/calls.h"
#include "operations/catalog/catalog.h"

namespace tollbox::executor::tools {
namespace {

using test::Must;
using testing::AnyOf;
using testing::Not;

TEST(Toolbox, CompletesTheExampleOfEveryPureTool) {
  for (const operations::Operation& operation : operations::All()) {
    if (operation.captures_first) continue;
    if (!Must(operation.Qualify({.arguments = operation.example, .dry_run = true})).has_tool()) {
      continue;
    }
    EXPECT_THAT(Answer(operation.name, *operation.example.AsObject()),
                Not(AnyOf(Failed(""), Refused(""))));
  }
}

TEST(Toolbox, RefusesAnUnknownTool) {
  job::v1::Job job;
  job.set_operation("nope");
  job.mutable_tool()->set_arguments_json("{}");
  EXPECT_THAT(Toolbox({}).Admit(job),
              test::FailsWith(absl::StatusCode::kInvalidArgument, "no tool \"nope\""));
}

TEST(Toolbox, OneCallerLeavesThreadsAndRoomForAnother) {
  constexpr int kAdmitted = 96;
  std::latch go_on(1), answered(kAdmitted);
  // Stands in for DNS, and finds nothing.
  const auto resolve = [&](const std::string& name, const egress::Patience&) {
    if (name == "slow.test") go_on.wait();
    return absl::StatusOr<std::vector<egress::Address>>(absl::NotFoundError("no such name"));
  };
  const auto fetch = [](const char* url) {
    return Must(
        Must(operations::FindTool("http_get"))->Qualify({.arguments = json::Object{{"url", url}}}));
  };
  const job::v1::Job slow = fetch("http://slow.test"), quick = fetch("http://quick.test");
  Toolbox toolbox({.resolve = resolve});
  for (int i = 0; i < kAdmitted; ++i) {
    EXPECT_TRUE(toolbox.Admit(slow, "greedy").ok());
    Spawn(toolbox.Run(slow, {}, "greedy"), [&](const absl::StatusOr<job::v1::Outcome>& outcome) {
      EXPECT_TRUE(outcome.ok());
      answered.count_down();
    });
  }
  EXPECT_TRUE(absl::IsResourceExhausted(toolbox.Admit(slow, "greedy")));
  EXPECT_TRUE(toolbox.Admit(quick, "other").ok());
  EXPECT_EQ(Must(SyncWait(toolbox.Run(quick, {}, "other"))).exit_code(), 1);
  go_on.count_down();
  answered.wait();
}

TEST(JsonParse, KeepsIntegersAndNamesThePlaceOfAFault) {
  EXPECT_EQ(Answer("json_parse", {{"json", "\uFEFF[12345678901234567890123, null]\r\n"}}),
            "[12345678901234567890123,null]");
  EXPECT_THAT(Answer("json_parse", {{"json", "{\n  \"é\": 1,}"}}), Failed("line 2, column 10"));
  EXPECT_THAT(Answer("json_parse", {{"json", Repeat("[", 100'000)}}), Failed("deeper than 64"));
}

TEST(JsonParse, CountsItsOutputAsTheReplyWillSpellIt) {
  EXPECT_THAT(Answer("json_parse", {{"json", "[" + Repeat("1e20,", 200'000) + "1]"}}),
              Failed("over 4 MiB"));
}

// Past the door, since some of these files are not UTF-8 and so cannot stand in a request.
TEST(JsonParse, GivesThePublicSuitesVerdicts) {
  REQUIRE_TEST_SET(folder, "json-test-suite");
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder / "test_parsing")) {
    const std::string name = file.path().filename();
    const bool valid = name.starts_with("y_") && !name.contains("duplicated_key");
    EXPECT_EQ(JsonParse(json::Object{{"json", Must(files::Read(file.path()))}}).ok(), valid)
        << name;
    ++count;
  }
  EXPECT_GT(count, 250);
}

TEST(MockApiCall, TakesABodyOrAWholeResponseAndHidesHeaderValues) {
  EXPECT_EQ(Answer("mock_api_call", R"({"url": "https://a.example/", "method": "put",
                   "headers": {"Key": "s3"}, "response": {"status": 404, "id": 1}})"),
            R"({"simulated":true,"request":{"method":"PUT","url":"https://a.example/",)"
            R"("headers":{"Key":"[redacted]"}},"response":{"status":200,)"
            R"("body":{"status":404,"id":1},"headers":{"content-type":"application/json"}}})");
  EXPECT_THAT(Answer("mock_api_call", R"({"url": "http://a", "response": {"status": 204}})"),
              testing::EndsWith(R"("response":{"status":204,"headers":{},"body":null}})"));
}

}  // namespace
}  // namespace tollbox::executor::tools
