#include "operations/sessions/sessions.h"

#include "common/testing/support.h"
#include "libs/policy/decide.h"
#include "libs/policy/parse/parse.h"
#include "operations/catalog/policy_view.h"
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
    EXPECT_EQ(PeriodsIn(Must(start(seconds)).price_class()), periods);
  }
  EXPECT_THAT(start(86401), FailsWith(StatusCode::kInvalidArgument, "ttlSeconds"));
  for (const char* other : {"session", "session:0", "session:-1", "session:97", "exec"}) {
    EXPECT_EQ(PeriodsIn(other), std::nullopt) << other;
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
    EXPECT_EQ(Must(WorkspacePath(path)), "a/b");
  }
  for (const char* path : {"", ".", "/workspace"}) EXPECT_EQ(Must(WorkspacePath(path)), "");
  for (const char* path : {"..", "a/../../b", "/etc/passwd", "/workspaces/a", "/", "\xff"}) {
    EXPECT_THAT(WorkspacePath(path), FailsWith(StatusCode::kInvalidArgument, "path must"));
  }
}

// One letter for each of exec, start, extend, stop, write and read.
std::string Verdicts(const std::string& lines, const std::string& grant = "team") {
  const policy::Policy policy =
      Must(policy::Parse("p.yaml", "version: 1\n" + lines, PolicyTools()));
  std::string letters;
  for (const Operation* operation : SessionOperations()) {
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
