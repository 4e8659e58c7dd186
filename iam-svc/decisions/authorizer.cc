#include "iam-svc/decisions/authorizer.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "iam-svc/checks/chain.h"
#include "iam-svc/decisions/subject.h"
#include "libs/json/json.h"
#include "operations/accounts/credits.h"
#include "operations/catalog/catalog.h"
#include "operations/catalog/policy_view.h"

namespace tollbox::iam {
namespace {

constexpr char kFreeCallsRule[] = "free_calls_per_minute";
constexpr int kCheckThreads = 32;
constexpr size_t kMaxQueuedQuestions = 1024;

json::Value Redacted(const policy::Call& call) {
  const absl::StatusOr<const operations::Operation*> operation = operations::FindAny(call.tool);
  return operation.ok() ? (*operation)->Redact(call.arguments) : call.arguments;
}

approvals::BoundRequest RequestToApprove(const job::v1::Caller& caller, const policy::Call& call,
                                         std::string_view rule) {
  v1::ApprovalRequest shown;
  shown.set_grant(call.grant);
  shown.set_key_id(caller.key_id());
  shown.set_operation(call.tool);
  shown.set_arguments_json(json::Write(Redacted(call)));
  shown.set_dry_run(call.dry_run);
  shown.set_amount(call.price);
  shown.set_rule(rule);
  return {std::move(shown), call.arguments};
}

json::Value FactsForChecks(const policy::Call& call, const PendingDecision& pending) {
  json::Value facts = call.Facts();
  facts.Set("redactedArgs", Redacted(call));
  facts.Set("jobId", pending.attempt.job_id);
  facts.Set("policyDigest", pending.grounds.policy_digest());
  return facts;
}

// The tool that runs commands through which a check covers one that the policy does not name. Empty
// if there is none.
std::string ShellCovering(const policy::Check& check, const policy::Policy& policy,
                          const policy::Tool& tool) {
  if (policy.tools.contains(tool.name)) return "";
  // Also if the check covers the tool itself, as one on every tool does: it would not see commands.
  if (tool.is_free_form && check.tools.contains(tool.follows)) return tool.follows;
  if (check.tools.contains(tool.name) || !check.tools.contains(policy::kShell)) return "";
  const bool under_shell =
      tool.is_free_form ? !policy.tools.contains(tool.follows) : tool.runs_code;
  return under_shell ? policy::kShell : "";
}

Decision CannotAsk(const policy::Check& check, std::string_view shell, const policy::Tool& tool,
                   job::v1::Decision grounds) {
  grounds.set_rule("checks." + check.name);
  return {Denied{absl::StrCat(
              "a check on ", shell, " cannot be asked about this code; ask the operator to name ",
              tool.name, " in the policy", tool.is_free_form ? "" : " or the check")},
          grounds};
}

Decision Conclude(const ChainResult& chain, const job::v1::Decision& grounds) {
  Decision decision{Allowed(), grounds};
  const job::v1::CheckResult& last = chain.results.back();
  if (last.verdict() == job::v1::CHECK_VERDICT_ALLOW) return decision;
  decision.grounds.set_rule("checks." + last.name());
  if (last.verdict() == job::v1::CHECK_VERDICT_DENY) {
    decision.verdict = Denied{chain.message};
  } else {
    decision.verdict = CheckBroken{last.name()};
  }
  return decision;
}

}  // namespace

Authorizer::Authorizer(AuthorizerOptions options, RuleSet& rule_set, Store& store, Metrics& metrics)
    : options_(options),
      rule_set_(rule_set),
      store_(store),
      metrics_(metrics),
      check_threads_(kCheckThreads, kMaxQueuedQuestions) {}

Task<absl::StatusOr<Decision>> Authorizer::Authorize(const v1::AuthorizeRequest& request) {
  const job::v1::Caller& caller = request.caller();
  CO_ASSIGN_OR_RETURN(const auto policy, co_await PolicyOf(caller));
  policy::Call call{.tool = request.operation(),
                    .dry_run = request.dry_run(),
                    .grant = GrantOf(caller),
                    .payer = caller.payer(),
                    .price = request.amount(),
                    .prepays = request.operation() == operations::Credits().name};
  CO_ASSIGN_OR_RETURN(call.arguments, json::Parse(request.arguments_json()));
  policy::Verdict verdict = policy::Decide(*policy, call);
  if (verdict.outcome != policy::Outcome::kDeny && IsAnonymous(caller) &&
      options_.free_calls_per_minute == 0) {
    verdict = {.outcome = policy::Outcome::kDeny,
               .rule = kFreeCallsRule,
               .message = "free calls are turned off here; send an API key or a paid call"};
  }

  PendingDecision pending = Prepare(request, call, verdict);
  pending.grounds.set_policy_digest(policy->digest);
  if (verdict.outcome == policy::Outcome::kDeny) {
    co_return Decision{Denied{verdict.message}, pending.grounds};
  }
  CO_ASSIGN_OR_RETURN(Decision decision, co_await RunChecks(*policy, call, pending));
  const bool needs_store = !pending.counts.empty() || pending.to_approve;
  if (!std::holds_alternative<Allowed>(decision.verdict) || !needs_store) co_return decision;
  if (!pending.to_approve) co_return Flatten(co_await commits_.Submit(&pending));
  // An approval takes a lock of its own, which a batch could not take in order.
  co_return co_await store_.Transact([&](postgres::Transaction& transaction, absl::Time now) {
    return PendingDecision::Commit(transaction, std::array{&std::as_const(pending)}, now).front();
  });
}

Task<absl::StatusOr<std::shared_ptr<const policy::Policy>>> Authorizer::PolicyOf(
    const job::v1::Caller& caller) {
  if (auto known = rule_set_.Find(caller.policy())) co_return known;
  co_return co_await store_.Run(std::bind_front(&RuleSet::PolicyOf, &rule_set_, std::cref(caller)));
}

PendingDecision Authorizer::Prepare(const v1::AuthorizeRequest& request, const policy::Call& call,
                                    const policy::Verdict& verdict) const {
  const job::v1::Caller& caller = request.caller();
  PendingDecision pending{.attempt = {request.job_id(), request.attempt()},
                          .reason = verdict.message,
                          .approval_ttl = options_.approval_ttl};
  pending.grounds.set_rule(verdict.rule);
  for (const auto& [limit, amount] : verdict.charges) {
    pending.counts.push_back({limit, SubjectOf(caller, limit.scope), amount});
  }
  if (IsAnonymous(caller)) {
    const policy::Limit free_calls{.place = kFreeCallsRule,
                                   .counter = kFreeCallsRule,
                                   .window = absl::Minutes(1),
                                   .max = options_.free_calls_per_minute,
                                   .message = "Or send an API key or a paid call."};
    pending.counts.push_back({free_calls, call.grant, 1});
  }
  if (verdict.outcome == policy::Outcome::kRequireApproval) {
    pending.to_approve = RequestToApprove(caller, call, verdict.rule);
  }
  return pending;
}

Task<absl::StatusOr<Decision>> Authorizer::RunChecks(const policy::Policy& policy,
                                                     const policy::Call& call,
                                                     PendingDecision& pending) {
  const absl::Time deadline = absl::Now() + policy::kMostTimeForChecks + absl::Seconds(2);
  const std::shared_ptr<const std::vector<policy::Check>> all = rule_set_.checks();
  const std::span<const policy::Tool> tools = operations::PolicyTools();
  const auto tool = std::ranges::find(tools, call.tool, &policy::Tool::name);
  std::vector<Question> questions;
  for (const policy::Check& check : *all) {
    const std::string shell = tool == tools.end() ? "" : ShellCovering(check, policy, *tool);
    if (shell.empty() && !check.tools.contains(call.tool)) continue;
    const std::optional<policy::Call> asked =
        shell.empty() ? call : policy::AsShellCall(*tool, call);
    if (!asked) co_return CannotAsk(check, shell, *tool, pending.grounds);
    questions.push_back({&check, FactsForChecks(*asked, pending)});
  }
  if (questions.empty()) co_return Decision{Allowed(), pending.grounds};

  // A caller who is over a limit must not be able to flood the operator's other services.
  if (!pending.counts.empty()) {
    CO_ASSIGN_OR_RETURN(Decision preview, co_await store_.Transact(std::bind_front(
                                              &PendingDecision::Preview, &pending)));
    if (!std::holds_alternative<Allowed>(preview.verdict)) co_return preview;
  }
  const std::string_view trace = co_await CurrentTrace();
  const auto ask = [&]() -> absl::StatusOr<ChainResult> {
    return AskChecks(questions, trace, deadline, metrics_);
  };
  CO_ASSIGN_OR_RETURN(const ChainResult chain, co_await check_threads_.Run(ask));
  pending.grounds.mutable_checks()->Assign(chain.results.begin(), chain.results.end());
  co_return Conclude(chain, pending.grounds);
}

}  // namespace tollbox::iam
