// Policies, as JSON and as YAML. A refusal names its line, and what is taken can decide any call.

#include <absl/log/absl_check.h>
#include <absl/strings/strip.h>

#include "fuzz/target.h"
#include "libs/json/json.h"
#include "libs/policy/decide.h"
#include "libs/policy/parse/parse.h"
#include "operations/catalog/policy_view.h"

namespace tollbox::fuzz {
namespace {

void CheckDecisions(const policy::Policy& policy) {
  static const json::Value calls = json::Parse(R"([
      {}, {"command": "rm -rf /", "timeout_ms": 1000, "env": {"A": "b"}, "input": "x"},
      {"command": 1e300, "timeout_ms": -1, "env": [], "files": [{"path": null}]}])")
                                       .value();
  for (const policy::Tool& tool : operations::PolicyTools()) {
    for (const json::Value& arguments : *calls.AsArray()) {
      const policy::Verdict verdict =
          policy::Decide(policy, {.tool = tool.name, .arguments = arguments, .price = 10'000});
      const bool allowed = verdict.outcome == policy::Outcome::kAllow;
      ABSL_CHECK(!verdict.rule.empty() && allowed == verdict.message.empty());
      ABSL_CHECK(!allowed || !policy.hidden.contains(tool.name));
      for (const auto& [limit, amount] : verdict.charges)
        ABSL_CHECK(amount >= 0 && amount <= limit.max);
    }
  }
}

}  // namespace

void Try(std::string_view input) {
  for (const std::string_view file : {"policy.json", "policy.yaml"}) {
    const absl::StatusOr<policy::Policy> policy =
        policy::Parse(file, input, operations::PolicyTools());
    if (policy.ok()) {
      policy::Warnings(*policy, operations::PolicyTools());
      CheckDecisions(*policy);
      continue;
    }
    std::string_view message = policy.status().message();
    ABSL_CHECK(absl::IsInvalidArgument(policy.status()) && absl::ConsumePrefix(&message, file) &&
               absl::ConsumePrefix(&message, ":") && message[0] >= '1' && message[0] <= '9')
        << policy.status();
  }
}

}  // namespace tollbox::fuzz
