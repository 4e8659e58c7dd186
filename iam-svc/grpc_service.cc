#include "iam-svc/grpc_service.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/time_util.h>

#include "common/telemetry/log.h"
#include "iam-svc/keys/grant.h"
#include "iam-svc/store/rows.h"
#include "libs/json/json.h"
#include "operations/catalog/policy_view.h"
#include "operations/problem.h"

namespace tollbox::iam {
namespace {

using postgres::Transaction;

// What a verdict counts as, and how it is put to the caller.
struct Explanation {
  DecisionResult result;
  std::optional<Problem> refusal;
};

Problem Forbidden(std::string_view code, std::string_view detail, json::Value fields) {
  Problem problem = MakeProblem(ProblemKind::kDenied, code, detail);
  fields.Set("iamApproved", false);
  problem.set_fields_json(json::Write(fields));
  return problem;
}

Explanation Explain(const Allowed&, std::string_view) {
  return {DecisionResult::kAllowed, std::nullopt};
}

Explanation Explain(const Denied& denied, std::string_view rule) {
  json::Value fields = json::Object{{"rule", rule}};
  if (!denied.approval_id.empty()) fields.Set("approvalId", denied.approval_id);
  return {DecisionResult::kDenied, Forbidden("denied", denied.message, std::move(fields))};
}

Explanation Explain(const Limited& limited, std::string_view rule) {
  Problem problem =
      MakeProblem(ProblemKind::kRateLimited, "rate_limited", limited.message, limited.retry_after);
  problem.set_fields_json(json::Write(json::Object{{"rule", rule}}));
  return {DecisionResult::kLimited, std::move(problem)};
}

Explanation Explain(const AwaitingApproval& waiting, std::string_view rule) {
  const std::string& id = waiting.approval.id();
  const std::string expiry =
      google::protobuf::util::TimeUtil::ToString(waiting.approval.expire_time());
  return {DecisionResult::kAwaitingApproval,
          Forbidden("approval_required",
                    absl::StrCat(absl::StripSuffix(waiting.message, "."), ". Poll GET /approvals/",
                                 id, ", and once it is approved send the same request again."),
                    json::Object{{"rule", rule}, {"approvalId", id}, {"expiresAt", expiry}})};
}

Explanation Explain(const CheckBroken& broken, std::string_view) {
  return {DecisionResult::kFailed,
          MakeProblem(ProblemKind::kUnavailable, "unavailable",
                      absl::StrCat("The check \"", broken.name,
                                   "\" gave no verdict, so nothing ran. Try again shortly."))};
}

v1::AuthorizeResponse Restricted(const incident::v1::Verdict& verdict) {
  v1::AuthorizeResponse response;
  *response.mutable_refusal() = verdict.refusal();
  response.mutable_grounds()->set_rule("operator");
  return response;
}

}  // namespace

Task<absl::StatusOr<v1::AuthenticateResponse>> GrpcService::Authenticate(
    v1::AuthenticateRequest request) {
  const keys::Found key = Flatten(co_await keys_.Submit(request.api_key()));
  if (!key.ok()) {
    metrics_.authentications[KeyResult::kFailed].Increment();
    log::Warning("cannot check a key", {{"error", key.status()}});
    co_return key.status();
  }
  metrics_.authentications[*key ? KeyResult::kAccepted : KeyResult::kRefused].Increment();
  v1::AuthenticateResponse response;
  if (*key) {
    *response.mutable_caller() = CallerOf(**key);
  } else {
    *response.mutable_refusal() = MakeProblem(ProblemKind::kUnauthenticated, "invalid_api_key",
                                              "the API key is unknown, revoked or expired; check "
                                              "that all of it was sent, or ask for a new one");
  }
  co_return response;
}

Task<absl::StatusOr<incident::v1::ScreenResponse>> GrpcService::Screen(
    incident::v1::ScreenRequest request) {
  return screens_.Submit(std::move(*request.mutable_call()));
}

Task<absl::StatusOr<v1::AuthorizeResponse>> GrpcService::Authorize(v1::AuthorizeRequest request) {
  CO_RETURN_IF_ERROR(CheckId("job_id", request.job_id()));
  incident::v1::Call call;
  *call.mutable_caller() = request.caller();
  call.set_operation(request.operation());
  const absl::StatusOr<incident::v1::ScreenResponse> screened =
      co_await screens_.Submit(std::move(call));
  if (screened.ok() && screened->verdict().has_refusal()) co_return Restricted(screened->verdict());
  const absl::StatusOr<Decision> decision = screened.ok()
                                                ? co_await authorizer_.Authorize(request)
                                                : absl::StatusOr<Decision>(screened.status());
  if (!decision.ok()) {
    metrics_.decisions[DecisionResult::kFailed].Increment();
    log::Warning("cannot decide", {{"job_id", request.job_id()}, {"error", decision.status()}});
    co_return decision.status();
  }
  const job::v1::Decision& grounds = decision->grounds;
  const auto [result, refusal] =
      std::visit([&](const auto& it) { return Explain(it, grounds.rule()); }, decision->verdict);
  metrics_.decisions[result].Increment();
  log::Info("decided", {{"job_id", request.job_id()},
                        {"attempt", request.attempt()},
                        {"operation", request.operation()},
                        {"key_id", request.caller().key_id()},
                        {"result", refusal ? refusal->code() : "allowed"},
                        {"rule", grounds.rule()}});
  v1::AuthorizeResponse response;
  if (refusal) *response.mutable_refusal() = *refusal;
  *(refusal ? response.mutable_grounds() : response.mutable_allowed()) = grounds;
  co_return response;
}

Task<absl::StatusOr<v1::CancelAuthorizationResponse>> GrpcService::CancelAuthorization(
    v1::CancelAuthorizationRequest request) {
  CO_RETURN_IF_ERROR(CheckId("job_id", request.job_id()));
  const Attempt attempt{request.job_id(), request.attempt()};
  const absl::StatusOr<bool> given_back =
      co_await store_.Transact([&](Transaction& transaction, absl::Time now) {
        return absl::StatusOr<bool>(CancelDecision(transaction, attempt, now));
      });
  if (!given_back.ok()) {
    log::Warning("cannot give counts back",
                 {{"job_id", attempt.job_id}, {"error", given_back.status()}});
    co_return given_back.status();
  }
  if (*given_back) {
    metrics_.given_back.Increment();
    log::Info("counts given back", {{"job_id", attempt.job_id}, {"attempt", attempt.number}});
  }
  co_return v1::CancelAuthorizationResponse();
}

Task<absl::StatusOr<v1::ListHiddenResponse>> GrpcService::ListHidden(
    v1::ListHiddenRequest request) {
  CO_ASSIGN_OR_RETURN(const auto policy, co_await authorizer_.PolicyOf(request.caller()));
  v1::ListHiddenResponse response;
  for (const std::string& name : policy->hidden) response.add_operations(name);
  for (const policy::Tool& tool : operations::PolicyTools()) {
    if (policy::AlwaysRefuses(*policy, tool.name)) response.add_always_refused(tool.name);
  }
  co_return response;
}

Task<absl::StatusOr<v1::GetApprovalResponse>> GrpcService::GetApproval(
    v1::GetApprovalRequest request) {
  const auto find = [&](Transaction& transaction, absl::Time now) {
    return approvals::Find(transaction, request.approval_id(), now);
  };
  v1::GetApprovalResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_approval(), co_await store_.Transact(find));
  co_return response;
}

}  // namespace tollbox::iam
