#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/framework/format.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "libs/policy/check.h"
#include "libs/policy/decide.h"
#include "libs/policy/parse/parse.h"
#include "operations/catalog/catalog.h"
#include "operations/catalog/policy_view.h"

namespace tollbox::cli {
namespace {

using operations::Operation;
using operations::PolicyTools;

absl::StatusOr<policy::Policy> ReadPolicy(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  return policy::Parse(path, bytes, PolicyTools());
}

class Check final : public Command {
 public:
  Usage Describe() override {
    return {"policy check",
            "Check a policy as iam-svc would, with no server",
            {{"FILE", "", &file_, "A policy, in JSON or YAML"},
             {"--checks", "FILE", &checks_, "A file of outside checks. None of them is called"},
             {"--strict", "", &strict_, "Fail on a warning too"}},
            "  tollbox policy check policy.yaml\n  tollbox policy check --checks checks.yaml",
            "Check a policy, and ask it about a request"};
  }

  absl::Status Run(Console& console) override {
    if (!file_ && !checks_) return absl::InvalidArgumentError("name the policy's file");
    json::Value data = json::Object{{"valid", true}};
    std::string text;
    std::vector<std::string> warnings;
    if (file_) {
      ABSL_ASSIGN_OR_RETURN(const policy::Policy policy, ReadPolicy(*file_));
      warnings = policy::Warnings(policy, PolicyTools());
      data.Set("digest", policy.digest);
      text = absl::StrCat("The policy is valid: ", policy.digest, "\n");
    }
    if (checks_) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadCheckNames());
      data.Set("checks", json::Array(names.begin(), names.end()));
      absl::StrAppend(&text, "The checks are valid: ", absl::StrJoin(names, ", "));
    }
    for (const std::string& warning : warnings) console.Note("warning: " + warning);
    data.Set("warnings", json::Array(warnings.begin(), warnings.end()));
    console.Result(data, text);
    if (strict_ && !warnings.empty()) return absl::FailedPreconditionError("there are warnings");
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::vector<std::string>> ReadCheckNames() const {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(*checks_));
    const auto no_secret = [](std::string_view, const std::string&) { return std::string(); };
    ABSL_ASSIGN_OR_RETURN(const std::vector<policy::Check> checks,
                          policy::ParseChecks(*checks_, bytes, PolicyTools(), no_secret));
    return std::vector(std::from_range, checks | std::views::transform(&policy::Check::name));
  }

  std::optional<std::string> file_, checks_;
  bool strict_ = false;
};

// Only the server knows how far a grant's limits were raised.
const operations::Ceilings kAnyTimeout = {.wall_time = absl::Hours(24)};

// The first route that would take this body.
absl::StatusOr<const Operation*> GuessOperation(const json::Value& body) {
  for (const Operation& operation : operations::All()) {
    const operations::Call call{.arguments = body, .ceilings = kAnyTimeout};
    if (!operation.is_tool && operation.Qualify(call).ok()) return &operation;
  }
  return absl::InvalidArgumentError(
      "no route would take this request; name its operation with --operation to learn why");
}

// The gateway's steps, from a request's body to what the policy sees.
absl::StatusOr<policy::Call> QualifyCall(const json::Value& body,
                                         const std::optional<std::string>& name) {
  const json::Value& tool = body["tool"];
  const bool wrapped = tool["name"].AsString() != nullptr;
  const absl::StatusOr<const Operation*> found =
      wrapped || name ? operations::FindAny(wrapped ? tool["name"].Text() : *name)
                      : GuessOperation(body);
  if (!found.ok()) return absl::InvalidArgumentError(found.status().message());
  const Operation& operation = **found;
  const json::Value& arguments = wrapped ? tool["args"] : body;
  const operations::Call call{
      .arguments = arguments.IsNull() ? json::Object() : arguments,
      .dry_run = operation.is_tool && body["dryRun"].AsBool().value_or(true),
      .ceilings = kAnyTimeout};
  ABSL_ASSIGN_OR_RETURN(const job::v1::Job job, operation.Qualify(call));
  return policy::Call{operation.name, operations::PolicyArguments(operation, call, job),
                      job.dry_run()};
}

void ReportVerdict(const policy::Call& call, const policy::Verdict& verdict, Console& console) {
  constexpr std::string_view kOutcomes[] = {"allow", "deny", "require_approval"};
  constexpr std::string_view kMatches[] = {"holds", "does not hold", "wrong type"};
  constexpr std::string_view kScopes[] = {"for each grant", "for each payer", "overall"};
  std::vector<std::vector<std::string>> rows;
  json::Array steps, limits;
  for (const auto& [rule, match] : verdict.steps) {
    std::vector<std::string> conditions;
    for (const policy::Condition& it : rule->conditions) conditions.push_back(it.ToString());
    const std::string result(kMatches[std::to_underlying(match)]);
    steps.emplace_back(json::Object{{"rule", rule->place}, {"result", result}});
    rows.push_back({"", rule->place, result, absl::StrJoin(conditions, " and ")});
  }
  for (const auto& [limit, amount] : verdict.charges) {
    const std::string words =
        absl::StrCat(limit.ToString(), " ", kScopes[std::to_underlying(limit.scope)]);
    const std::string adds =
        limit.counts_money ? "$" + evm::FormatDollars(amount) : absl::StrCat(amount);
    limits.emplace_back(json::Object{{"rule", limit.place}, {"limit", words}, {"adds", adds}});
    rows.push_back({"", limit.place, "counts " + adds, words});
  }
  const std::string_view outcome = kOutcomes[std::to_underlying(verdict.outcome)];
  console.Result(
      json::Object{{"verdict", outcome},
                   {"rule", verdict.rule},
                   {"message", verdict.message},
                   {"call", call.Facts()},
                   {"steps", std::move(steps)},
                   {"limits", std::move(limits)}},
      absl::StrCat("The policy sees ", json::Write(call.Facts()), "\n", FormatTable(rows), outcome,
                   ", by ", verdict.rule, verdict.message.empty() ? "" : ": ", verdict.message));
}

class Explain final : public Command {
 public:
  Usage Describe() override {
    return {"policy explain",
            "Say what a policy makes of a request, and why, with no server",
            {{"REQUEST", "", &request_, "A request's JSON body, or a file that holds it"},
             {"--policy", "FILE", &file_, "The policy [$TOLLBOX_POLICY]"},
             {"--operation", "NAME", &operation_, "Whose arguments REQUEST is [told by its shape]"},
             {"--price", "DOLLARS", &price_, "What the call would cost [0]"},
             {"--payer", "ADDRESS", &payer_, "The wallet that would pay"},
             {"--grant", "NAME", &grant_, "The grant of the key that would be sent"}},
            R"(  tollbox policy explain '{"command": "rm -rf build"}' --policy policy.yaml
  tollbox policy explain request.json --policy policy.yaml --price 0.05)"};
  }

  absl::Status Run(Console& console) override {
    if (!file_) file_ = Variable("TOLLBOX_POLICY");
    if (!request_ || !file_) return absl::InvalidArgumentError("give a request, and --policy FILE");
    const std::optional<int64_t> price = evm::ParseDollars(price_.value_or("0"));
    if (!price) return absl::InvalidArgumentError("--price must be dollars, such as 0.01");
    ABSL_ASSIGN_OR_RETURN(const policy::Policy policy, ReadPolicy(*file_));
    const bool inline_json = absl::StripLeadingAsciiWhitespace(*request_).starts_with('{');
    ABSL_ASSIGN_OR_RETURN(const json::Value body,
                          inline_json ? json::Parse(*request_) : ReadJsonFile(*request_));
    if (!body.AsObject()) return absl::InvalidArgumentError("the request must be a JSON object");
    ABSL_ASSIGN_OR_RETURN(policy::Call call, QualifyCall(body, operation_));
    if (!price_ && policy.text.contains(R"("price")")) {
      console.Note("This policy looks at the price, which is taken as 0; give it with --price.");
    }
    call.price = *price;
    call.payer = payer_.value_or("");
    call.grant = grant_.value_or(payer_ ? policy::WalletGrant(*payer_) : "");
    ReportVerdict(call, policy::Decide(policy, call), console);
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> request_, file_, operation_, payer_, grant_, price_;
};

}  // namespace

void AddPolicy(Commands& all) { AddCommands<Check, Explain>(all); }

}  // namespace tollbox::cli
