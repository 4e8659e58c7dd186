#include "operations/sessions/sessions.h"

#include "common/testing/support.h"
#include "libs/policy/decide.h"
#include "libs/policy/parse/parse.h"
#include "operations/catalog/policy_view.h"
#include "operations/sandbox/workspace.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using absl::StatusCode;
using test::FailsWith;
using test::Must;

TEST(Sessions, EveryExampleQualifiesAtAListedPrice) {
  for (const Operation* operation : SessionOperations()) {
    const job::v1::Job job = Must(operation->Qualify({.arguments = operation->example}));
    if (operation->render) EXPECT_EQ(job.price_class(), operation->price_classes[0]);
  }
}

TEST(Sessions, EachQuarterHourOrPartOfOneIsAPeriod) {
  const auto start = [](int seconds) {
    return SandboxStart().Qualify({.arguments = json::Object{{"ttlSeconds", seconds}}});
  };
  for (const auto& [seconds, periods] : {std::pair(1, 1), {900, 1}, {901, 2}, {86400, 96}}) {
    EXPECT_EQ(Must(start(seconds)).price_class(), absl::StrCat("session:", periods));
  }
  EXPECT_THAT(start(86401), FailsWith(StatusCode::kInvalidArgument, "ttlSeconds"));
  for (const char* other : {"session", "session:0", "session:-1", "session:10001", "exec:1"}) {
    EXPECT_FALSE(CountIn(other)) << other;
  }
}

TEST(Sessions, ASizeMultipliesThePriceOfStartsAndExtensions) {
  const json::Value large = Literal(R"({"size": "large", "ttlSeconds": 86400})");
  const job::v1::Job start = Must(SandboxStart().Qualify({.arguments = large}));
  EXPECT_EQ(start.price_class(), "session:1536");
  EXPECT_EQ(start.limits().memory_bytes(), int64_t{8} << 30);
  // An extension cannot name a size of its own.
  const Call extension{.arguments = Literal(R"({"size": "small"})"), .session = {.size = "medium"}};
  EXPECT_EQ(Must(SandboxExtend().Qualify(extension)).price_class(), "session:4");
}

TEST(Sessions, ASnapshotIsPricedByItsParts) {
  for (const auto& [bytes, price] :
       {std::pair(256 << 20, "snapshot:1"), {(256 << 20) + 1, "snapshot:2"}}) {
    EXPECT_EQ(
        Must(SandboxSnapshot().Qualify({.arguments = json::Object(), .session = {.bytes = bytes}}))
            .price_class(),
        price);
  }
}

TEST(Sessions, ACellsReportKeepsOnlyThePromisedShape) {
  job::v1::Outcome outcome;
  outcome.set_tool_output_json(
      R"({"results": [{"text": "1", "png": 2, "x": "3"}, 4], "jobId": "a"})");
  json::Value reply = SandboxCode().render({}, {}, outcome);
  EXPECT_EQ(reply["results"], Literal(R"([{"text": "1"}])"));
  EXPECT_TRUE(reply["jobId"].IsNull());
  EXPECT_EQ(reply["success"], true);
  outcome.set_tool_output_json("{");
  reply = SandboxCode().render({}, {}, outcome);
  EXPECT_EQ(reply["error"]["name"], "InterpreterDied");
  EXPECT_EQ(reply["success"], false);
}

TEST(Sessions, AModeIsOctal) {
  EXPECT_EQ(Must(ReadMode("mode", "0755")), 0755);
  for (const char* mode : {"", "8", "-1", "4755", "75 5", "rwx"}) {
    EXPECT_THAT(ReadMode("mode", mode), FailsWith(StatusCode::kInvalidArgument, "octal"));
  }
}

TEST(Sessions, OnlyTheBackgroundOutlastsTheCeiling) {
  Call call{.arguments = Literal(R"({"command": "ls", "timeout_ms": 600000})")};
  EXPECT_THAT(SandboxExec().Qualify(call), FailsWith(StatusCode::kInvalidArgument, "60000"));
  call.arguments.Set("background", true);
  Must(SandboxExec().Qualify(call));
  EXPECT_EQ(BackgroundTime(call), absl::Minutes(10));
  call.arguments.Set("timeout_ms", INT64_MAX);
  EXPECT_THAT(SandboxExec().Qualify(call), FailsWith(StatusCode::kInvalidArgument, "86400000"));
}

TEST(Sessions, APathHasOneSpellingAndStaysInside) {
  for (const char* path : {"a/b", "./a//b/", "/workspace/a/./b"}) {
    EXPECT_EQ(Must(SandboxPath(path)), "a/b");
  }
  for (const char* path : {"", ".", "/workspace"}) EXPECT_EQ(Must(SandboxPath(path)), "");
  for (const char* path : {"~/a", "/home/user//a/"})
    EXPECT_EQ(Must(SandboxPath(path)), "/home/user/a");
  EXPECT_EQ(Must(SandboxPath("/tmp/")), "/tmp");
  EXPECT_EQ(Must(SandboxPath("~a")), "~a");
  for (const char* path :
       {"..", "a/../../b", "/etc/passwd", "/workspaces/a", "/", "~/../root", "/tmpx", "\xff"}) {
    EXPECT_THAT(SandboxPath(path), FailsWith(StatusCode::kInvalidArgument, "path must"));
  }
}

// One letter for each of exec, start, extend, stop, write and read.
std::string Verdicts(const std::string& lines, const std::string& grant = "team") {
  const policy::Policy policy =
      Must(policy::Parse("p.yaml", "version: 1\n" + lines, PolicyTools()));
  std::string letters;
  for (const Operation* operation : SessionOperations().first(6)) {
    const policy::Verdict verdict =
        Decide(policy, {.tool = operation->name, .arguments = operation->example, .grant = grant});
    letters += verdict.charges.empty() ? "yn?"[std::to_underlying(verdict.outcome)] : '#';
  }
  return letters;
}

TEST(Sessions, FollowTheVerdictOnCommandsUnlessThePolicyNamesThem) {
  EXPECT_EQ(Verdicts("default: deny\ntools: {exec: {}}"), "nnnnnn");
  EXPECT_EQ(Verdicts("default: deny\ntools: {sandbox_exec: {}}"), "yyyyyy");
  EXPECT_EQ(Verdicts("default: allow\nhide: [sandbox_exec]"), "nnnnnn");
  EXPECT_EQ(Verdicts("default: allow\nhide: [sandbox_start, sandbox_write_file]"), "ynnyny");
  EXPECT_EQ(Verdicts("default: deny\ntools: {sandbox_start: {}}"), "nyynnn");
  EXPECT_EQ(Verdicts("default: allow\nhide: [sandbox_exec]\ntools: {sandbox_stop: {}}"), "nnnynn");

  EXPECT_EQ(Verdicts("default: allow\nhide: [exec]"), "nnnnnn");
  EXPECT_EQ(Verdicts("default: allow\ntools: {exec: {action: deny}}"), "nnnnnn");
  EXPECT_EQ(Verdicts("default: allow\ntools: {exec: {action: deny}, sandbox_exec: {}}"), "yyyyyy");
  EXPECT_EQ(Verdicts("default: allow\ntools: {exec: {rate_limit: 1/day}}"), "#yyyyy");

  const std::string rule = "default: deny\ntools: {sandbox_exec: {require: [";
  EXPECT_EQ(Verdicts(rule + "{path: args.command, op: eq, value: ls}]}}"), "nyyyyy");
  EXPECT_EQ(Verdicts(rule + "{path: grant, op: eq, value: team}]}}"), "yyyyyy");
  EXPECT_EQ(Verdicts(rule + "{path: grant, op: eq, value: team}]}}", "other"), "nnnnnn");
}

}  // namespace
}  // namespace tollbox::operations
