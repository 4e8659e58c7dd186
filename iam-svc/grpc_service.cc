#include "iam-svc/grpc_service.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "common/rpc/time.h"
#include "common/telemetry/log.h"

namespace tollbox::iam {
namespace {

constexpr int kWorkerThreads = 8;
constexpr size_t kMaxQueuedCalls = 4096;
constexpr size_t kMaxJobIdBytes = 512;

absl::Status CheckJobId(std::string_view id) {
  if (!id.empty() && id.size() <= kMaxJobIdBytes && std::ranges::all_of(id, absl::ascii_isprint)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("job_id must be set, in printable ASCII");
}

job::v1::Problem MakeProblem(int status, std::string_view code, std::string_view detail) {
  job::v1::Problem problem;
  problem.set_status(status);
  problem.set_code(code);
  problem.set_detail(detail);
  return problem;
}

// Turns a decision into its response, and counts and logs it.
struct Responder {
  v1::AuthorizeResponse operator()(const Allowed& allowed) const {
    Note(DecisionResult::kAllowed, "allowed", allowed.rule);
    v1::AuthorizeResponse response;
    response.mutable_allowed()->set_policy_digest(allowed.policy_digest);
    response.mutable_allowed()->set_rule(allowed.rule);
    return response;
  }

  v1::AuthorizeResponse operator()(const Denied& denied) const {
    Note(DecisionResult::kDenied, "denied", denied.rule);
    v1::AuthorizeResponse response;
    *response.mutable_refusal() = MakeProblem(403, "denied", denied.message);
    response.mutable_refusal()->set_fields_json(R"({"iamApproved":false})");
    return response;
  }

  v1::AuthorizeResponse operator()(const Limited& limited) const {
    Note(DecisionResult::kLimited, "limited", limited.rule);
    v1::AuthorizeResponse response;
    *response.mutable_refusal() = MakeProblem(429, "rate_limited", limited.message);
    *response.mutable_refusal()->mutable_retry_after() = rpc::ToProto(limited.retry_after);
    return response;
  }

  void Note(DecisionResult result, std::string_view message, std::string_view rule) const {
    metrics.decisions[result].Increment();
    log::Info(message, {{"job_id", request.job_id()},
                        {"attempt", request.attempt()},
                        {"operation", request.operation()},
                        {"key_id", request.caller().key_id()},
                        {"rule", rule}});
  }

  const v1::AuthorizeRequest& request;
  Metrics& metrics;
};

}  // namespace

GrpcService::GrpcService(Keys& keys, const Authorizer& authorizer, Counters& counters,
                         Metrics& metrics, std::function<absl::Time()> clock)
    : keys_(keys),
      authorizer_(authorizer),
      counters_(counters),
      metrics_(metrics),
      clock_(std::move(clock)),
      workers_(kWorkerThreads, kMaxQueuedCalls) {}

Task<absl::StatusOr<v1::AuthenticateResponse>> GrpcService::Authenticate(
    v1::AuthenticateRequest request) {
  const absl::StatusOr<std::optional<job::v1::Caller>> caller =
      co_await workers_.Run([&] { return keys_.Find(request.api_key()); });
  if (!caller.ok()) {
    metrics_.authentications[KeyResult::kFailed].Increment();
    log::Warning("cannot check a key", {{"error", caller.status()}});
    co_return caller.status();
  }
  metrics_.authentications[*caller ? KeyResult::kAccepted : KeyResult::kRefused].Increment();
  v1::AuthenticateResponse response;
  if (*caller) {
    *response.mutable_caller() = **caller;
  } else {
    *response.mutable_refusal() = MakeProblem(
        401, "invalid_api_key",
        "the API key is unknown or revoked; check that all of it was sent, or ask for a new one");
  }
  co_return response;
}

Task<absl::StatusOr<v1::AuthorizeResponse>> GrpcService::Authorize(v1::AuthorizeRequest request) {
  CO_RETURN_IF_ERROR(CheckJobId(request.job_id()));
  const absl::StatusOr<Decision> decision =
      co_await workers_.Run([&] { return authorizer_.Authorize(request, clock_()); });
  if (!decision.ok()) {
    metrics_.decisions[DecisionResult::kFailed].Increment();
    log::Warning("cannot decide", {{"job_id", request.job_id()}, {"error", decision.status()}});
    co_return decision.status();
  }
  co_return std::visit(Responder{request, metrics_}, *decision);
}

Task<absl::StatusOr<v1::CancelAuthorizationResponse>> GrpcService::CancelAuthorization(
    v1::CancelAuthorizationRequest request) {
  CO_RETURN_IF_ERROR(CheckJobId(request.job_id()));
  const Attempt attempt{request.job_id(), request.attempt()};
  const absl::StatusOr<bool> given_back =
      co_await workers_.Run([&] { return counters_.GiveBack(attempt, clock_()); });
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

}  // namespace tollbox::iam
