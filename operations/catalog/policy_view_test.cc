#include "operations/catalog/policy_view.h"

#include <absl/strings/str_cat.h>

#include "common/testing/support.h"
#include "libs/policy/decide.h"
#include "libs/policy/parse/parse.h"
#include "operations/catalog/catalog.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

// The rule that refuses the call, or nothing. Any session has the image "data" and a variable.
std::string RefusingRule(const std::string& lines, std::string_view name,
                         std::string_view arguments) {
  const Operation& operation = *test::Must(FindAny(name));
  Call call{.arguments = Literal(arguments)};
  if (operation.in_session)
    call.session = {.image = "data", .environment = Literal(R"({"MODE": "live"})")};
  const policy::Verdict verdict = Decide(
      test::Must(policy::Parse("p.yaml", "version: 1\n" + lines, PolicyTools())),
      {operation.name, PolicyArguments(operation, call, test::Must(operation.Qualify(call)))});
  return verdict.outcome == policy::Outcome::kAllow ? "" : verdict.rule;
}

std::string DenyingExecIf(std::string_view condition) {
  return absl::StrCat("default: allow\ntools: {exec: {deny_if: [{", condition, "}]}}");
}

TEST(RulesOnExec, CoverEveryOperationThatRunsCode) {
  std::vector<std::string> names;
  for (const policy::Tool& tool : PolicyTools()) {
    if (tool.runs_code) names.push_back(tool.name);
  }
  EXPECT_THAT(names, testing::UnorderedElementsAre("browser", "sandbox.run", "sandbox_exec",
                                                   "tool_compute_sandbox"));
}

TEST(RulesOnExec, SeeACommandAsItWillRun) {
  const std::string run =
      R"({"command": ["echo", "it's", "-n"], "stdinBase64": "aGk=", "limits": {"wallTimeMs": 900}})";
  for (const char* condition :
       {R"(path: args.command, op: eq, value: "echo 'it'\\''s' -n")",
        "path: args.stdin, op: eq, value: hi", "path: args.timeout_ms, op: eq, value: 900",
        "path: args.image, op: eq, value: default", "path: tool, op: eq, value: exec"}) {
    EXPECT_EQ(RefusingRule(DenyingExecIf(condition), "sandbox.run", run), "tools.exec.deny_if[0]")
        << condition;
  }
  EXPECT_EQ(RefusingRule(DenyingExecIf("path: args.command, op: contains, value: rm"),
                         "sandbox.run", run),
            "");
  for (const char* condition :
       {"path: args.image, op: eq, value: data", "path: args.timeout_ms, op: gt, value: 60000"}) {
    EXPECT_EQ(RefusingRule(DenyingExecIf(condition), "sandbox_exec",
                           R"({"command": "ls", "background": true})"),
              "tools.exec.deny_if[0]")
        << condition;
  }
}

TEST(RulesOnExec, SeeASessionsVariablesUnderTheCommandsOwn) {
  const auto exec = [](std::string_view env) {
    return RefusingRule(DenyingExecIf("path: args.env.MODE, op: eq, value: live"), "sandbox_exec",
                        absl::StrCat(R"({"command": "ls")", env, "}"));
  };
  EXPECT_EQ(exec(""), "tools.exec.deny_if[0]");
  EXPECT_EQ(exec(R"(, "env": {"OTHER": "1"})"), "tools.exec.deny_if[0]");
  EXPECT_EQ(exec(R"(, "env": {"MODE": "test"})"), "");
}

TEST(RulesOnExec, RefuseInputAndCellsUntilTheyAreListed) {
  const std::string rule = "{deny_if: [{path: args.command, op: contains, value: rm}]}";
  for (const Operation* operation : {&SandboxInput(), &SandboxCode()}) {
    const auto decide = [&](const std::string& lines) {
      const policy::Policy policy =
          test::Must(policy::Parse("p.yaml", "version: 1\n" + lines, PolicyTools()));
      const policy::Verdict verdict = Decide(policy, {operation->name});
      const bool allowed = verdict.outcome == policy::Outcome::kAllow;
      EXPECT_NE(AlwaysRefuses(policy, operation->name), allowed) << lines;
      return allowed ? "" : verdict.rule;
    };
    const std::string listed = operation->name + ": {}";
    EXPECT_EQ(decide("default: allow\ntools: {exec: " + rule + "}"), "tools.exec");
    EXPECT_EQ(decide("default: allow\nall_tools: " + rule), "all_tools");
    EXPECT_EQ(decide("default: deny\ntools: {sandbox_exec: " + rule + "}"), "tools.sandbox_exec");
    EXPECT_EQ(decide("default: allow\nhide: [exec]"), "hide");
    EXPECT_EQ(decide("default: deny\ntools: {exec: {}}"), "default");
    EXPECT_EQ(decide(absl::StrCat("default: allow\ntools: {exec: ", rule, ", ", listed, "}")), "");
    EXPECT_EQ(decide("default: allow\ntools: {exec: " + rule + ", sandbox_exec: {}}"), "");
    EXPECT_EQ(decide("default: deny\nhide: [exec]\ntools: {sandbox_exec: {}}"), "");
  }
}

TEST(RulesOnExec, IncludeThoseForAllTools) {
  for (const std::string also : {"", "{path: tool, op: eq, value: exec}, "}) {
    const std::string lines = "default: allow\nall_tools: {deny_if: [{conditions: [" + also +
                              "{path: args.command, op: contains, value: rm -rf}]}]}";
    EXPECT_EQ(RefusingRule(lines, "sandbox_exec", R"({"command": "rm -rf x"})"),
              "all_tools.deny_if[0]");
    EXPECT_EQ(RefusingRule(lines, "sandbox.run", R"({"command": ["sh", "-c", "rm -rf x"]})"),
              "all_tools.deny_if[0]");
    EXPECT_EQ(RefusingRule(lines, "sandbox.run", R"({"command": ["ls"]})"), "");
    EXPECT_EQ(RefusingRule(lines, "tool_compute_sandbox", R"({"python_code": "result = 1"})"),
              "all_tools");
  }
}

TEST(RulesOnExec, RefuseCodeOnlyWhereTheyCannotBeApplied) {
  const auto python = [](const std::string& lines) {
    return RefusingRule(lines, "tool_compute_sandbox", R"({"python_code": "result = 1"})");
  };
  EXPECT_EQ(python(DenyingExecIf("path: args.command, op: contains, value: rm")), "tools.exec");
  EXPECT_EQ(python(DenyingExecIf("path: grant, op: eq, value: guest")), "");
  EXPECT_EQ(python("default: allow\ntools: {exec: {action: require_approval}}"),
            "tools.exec.action");
  EXPECT_EQ(python("default: allow\nhide: [exec]"), "hide");
  EXPECT_EQ(python("default: allow\nhide: [exec]\ntools: {tool_compute_sandbox: {}}"), "");
  EXPECT_EQ(python("default: deny\ntools: {exec: {}}"), "default");
}

TEST(RulesOnPaths, RefuseACallThatNamesNone) {
  const std::string rule = "{deny_if: [{path: args.path, op: contains, value: secret}]}";
  for (const std::string tool : {"sandbox_read_file", "sandbox_write_file"}) {
    const std::string own = absl::StrCat("default: allow\ntools: {", tool, ": ", rule, "}");
    EXPECT_EQ(RefusingRule(own, tool, "{}"), "tools." + tool);
    EXPECT_EQ(RefusingRule(own, tool, R"({"path": "plot.png"})"), "");
    EXPECT_EQ(RefusingRule("default: allow\nall_tools: " + rule, tool, "{}"), "all_tools");
    EXPECT_EQ(RefusingRule(DenyingExecIf("path: args.command, op: eq, value: ls"), tool, "{}"), "");
  }
  EXPECT_EQ(RefusingRule("default: allow\nall_tools: " + rule, "sandbox_stop", "{}"), "");
}

}  // namespace
}  // namespace tollbox::operations
