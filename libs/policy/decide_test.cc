#include "libs/policy/decide.h"

#include "libs/policy/parse/parse.h"
#include "libs/policy/testing/tools.h"

namespace tollbox::policy {
namespace {

using test::Must;

Policy PolicyOf(std::string_view lines) {
  return Must(Parse("p.yaml", absl::StrCat("version: 1\n", lines), TestTools()));
}

Call Exec(std::string_view arguments) { return {"exec", Must(json::Parse(arguments))}; }

std::string Answer(const Policy& policy, const Call& call) {
  const Verdict verdict = Decide(policy, call);
  constexpr const char* kOutcomes[] = {"allow", "deny", "ask"};
  std::string answer =
      absl::StrCat(kOutcomes[std::to_underlying(verdict.outcome)], " ", verdict.rule);
  for (const auto& [limit, amount] : verdict.charges) {
    absl::StrAppend(&answer, ", ", amount, " of ", limit.ToString());
  }
  return answer;
}

TEST(Decide, HideAndTheDefaultComeFirst) {
  const Policy policy = PolicyOf("default: deny\nhide: [exec]\ntools: {exec: {}, sandbox_run: {}}");
  EXPECT_EQ(Answer(policy, {"exec"}), "deny hide");
  EXPECT_EQ(Answer(policy, {"hash_generate"}), "deny default");
  EXPECT_EQ(Answer(policy, {"sandbox.run"}), "allow tools.sandbox.run");
  EXPECT_EQ(Answer(PolicyOf("default: allow\nhide: ['*']"), {"hash_generate"}), "deny hide");
  EXPECT_EQ(Answer(Policy(), {"exec"}), "allow default");
}

TEST(Decide, RequirementsComeBeforeDenialsAndDenialsBeforeApproval) {
  const Policy policy = PolicyOf(R"(
default: allow
tools:
  exec:
    require: [{path: args.timeout_ms, op: lte, value: 5000}]
    require_approval_if: [{conditions: [{path: args.command, op: contains, value: rm}]}]
all_tools:
  deny_if:
    - conditions:
        - {path: args.command, op: contains, value: -rf}
        - {path: dryRun, op: eq, value: false}
      on_deny: Not recursively.
)");
  EXPECT_EQ(Answer(policy, Exec(R"({"command": "rm -rf"})")), "deny tools.exec.require[0]");
  EXPECT_EQ(Decide(policy, Exec(R"({"timeout_ms": 5001})")).message,
            "the policy requires args.timeout_ms lte 5000 (tools.exec.require[0])");
  Call call = Exec(R"({"command": "rm -rf", "timeout_ms": 5e3})");
  EXPECT_EQ(Answer(policy, call), "deny all_tools.deny_if[0]");
  EXPECT_EQ(Decide(policy, call).message, "Not recursively.");
  call.dry_run = true;
  EXPECT_EQ(Answer(policy, call), "ask tools.exec.require_approval_if[0]");
  EXPECT_EQ(Answer(policy, Exec(R"({"command": "ls", "timeout_ms": 1})")), "allow tools.exec");
  EXPECT_EQ(Answer(policy, {"hash_generate"}), "allow default");
}

TEST(Decide, AWrongTypeNeverHelpsTheCaller) {
  for (const char* kind : {"require", "deny_if", "require_approval_if"}) {
    const Policy policy = PolicyOf(absl::StrCat("default: allow\ntools: {exec: {", kind,
                                                ": [{path: args.env.N, op: gt, value: 3}]}}"));
    EXPECT_NE(Decide(policy, Exec(R"({"env": {"N": "9"}})")).outcome, Outcome::kAllow) << kind;
  }
}

TEST(Decide, AWalletIsTheSameInAnyCaseAndAPriceIsInDollars) {
  const Policy policy = PolicyOf(R"(
default: allow
all_tools:
  require: [{path: payer, op: in, value: [0xAbC, 0x12]}, {path: price, op: lte, value: $0.05}]
)");
  EXPECT_EQ(Answer(policy, {.tool = "exec", .payer = "0xaBc", .price = 50'000}), "allow default");
  EXPECT_EQ(Answer(policy, {.tool = "exec", .payer = "0x12", .price = 50'001}),
            "deny all_tools.require[1]");
  EXPECT_EQ(Decide(policy, {"exec"}).message,
            "the policy requires another payer (all_tools.require[0])");
}

TEST(Decide, TheShortFormsMeanWhatTheLongOnesDo) {
  const Policy policy = PolicyOf(R"(
default: deny
tools:
  exec: {action: deny, reason: No shells.}
  sandbox.run: {action: require_approval, rate_limit: 5/hour}
  hash_generate: {rate_limit: {max: 10, window: 90}}
)");
  EXPECT_EQ(Answer(policy, {"exec"}), "deny tools.exec.action");
  EXPECT_EQ(Decide(policy, {"exec"}).message, "No shells.");
  EXPECT_EQ(Answer(policy, {"sandbox.run"}), "ask tools.sandbox.run.action, 1 of 5 calls per hour");
  EXPECT_EQ(Answer(policy, {"hash_generate"}),
            "allow tools.hash_generate, 1 of 10 calls per 1m30s");
}

TEST(Decide, ALimitCountsCallsMoneyOrAnArgument) {
  const Policy policy = PolicyOf(R"(
default: allow
tools: {exec: {limits: [{counter: t, window: hour, max: 9000, increment_from: args.timeout_ms}]}}
all_tools: {limits: [{counter: spend, window: day, max: 0.5, increment_from: price}]}
)");
  Call call = Exec(R"({"timeout_ms": 2000})");
  call.price = 10'000;
  EXPECT_EQ(Answer(policy, call),
            "allow tools.exec, 2000 of 9000 in args.timeout_ms per hour, 10000 of $0.50 per day");
  call.price = 500'001;
  EXPECT_EQ(Answer(policy, call), "deny all_tools.limits[0]");
  for (const char* timeout : {"-1", "1.5", "null", R"("1")", "9001", "1e30"}) {
    EXPECT_EQ(Answer(policy, Exec(absl::StrCat(R"({"timeout_ms": )", timeout, "}"))),
              "deny tools.exec.limits[0]");
  }
}

TEST(Decide, AFreeFormToolTakesAllTheRulesOfItsLeaderOrIsRefused) {
  std::vector<Tool> tools = TestTools();
  tools.push_back({.name = "typing", .follows = "sandbox.run", .is_free_form = true});
  const auto policy_of = [&](std::string_view sections) {
    return Must(
        Parse("p.yaml", absl::StrCat("version: 1\ndefault: allow\ntools: ", sections), tools));
  };
  EXPECT_EQ(Answer(policy_of("{exec: {rate_limit: 5/hour}}"), {"typing"}),
            "allow default, 1 of 5 calls per hour");
  EXPECT_EQ(Answer(policy_of("{exec: {rate_limit: 5/hour}, sandbox.run: {rate_limit: 2/day}}"),
                   {"typing"}),
            "allow tools.sandbox.run, 1 of 2 calls per day");
  EXPECT_EQ(Answer(policy_of("{exec: {rate_limit: 5/hour}, typing: {}}"), {"typing"}),
            "allow tools.typing");
  EXPECT_EQ(
      Decide(policy_of("{sandbox.run: {require: [{path: args.timeout_ms, op: lt, value: 9}]}}"),
             {"typing"})
          .message,
      "the policy's rules on sandbox.run cannot be applied to this code; ask the operator to "
      R"(list "typing" under "tools")");
}

TEST(Limit, WindowsAreAlignedToUtc) {
  const Limit day{.window = absl::Hours(24)};
  const absl::Time midnight = absl::FromCivil(absl::CivilDay(2027, 1, 2), absl::UTCTimeZone());
  EXPECT_EQ(day.WindowEnd(midnight - absl::Nanoseconds(1)), midnight);
  EXPECT_EQ(day.WindowEnd(midnight), midnight + absl::Hours(24));
}

}  // namespace
}  // namespace tollbox::policy
