#include "iam-svc/checks/chain.h"

#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "common/http_client/http_client.h"
#include "common/telemetry/log.h"
#include "libs/json/json.h"

namespace tollbox::iam {
namespace {

constexpr size_t kMaxAnswerBytes = 1 << 20;

absl::StatusOr<policy::CheckAnswer> Ask(const policy::Check& check, const json::Value& facts,
                                        std::string_view trace, absl::Time deadline) {
  const absl::Duration timeout = std::min(check.timeout, deadline - absl::Now());
  if (timeout < absl::Milliseconds(1)) {
    return absl::DeadlineExceededError("too many calls were waiting for checks");
  }
  http_client::Request request{.method = "POST",
                               .url = check.url,
                               .headers = check.headers,
                               .body = json::Write(check.Question(facts)),
                               .timeout = timeout,
                               .max_response_bytes = kMaxAnswerBytes};
  request.headers.emplace_back("Content-Type", "application/json");
  request.headers.emplace_back("X-Request-ID", facts["jobId"].Text());
  if (!trace.empty()) request.headers.emplace_back("traceparent", trace);
  ABSL_ASSIGN_OR_RETURN(const http_client::Response response, http_client::Send(request));
  return check.Interpret(response.status, response.body);
}

}  // namespace

ChainResult AskChecks(std::span<const Question> questions, std::string_view trace,
                      absl::Time deadline, Metrics& metrics) {
  ChainResult chain;
  for (const auto& [check, facts] : questions) {
    const absl::Time start = absl::Now();
    const absl::StatusOr<policy::CheckAnswer> answer = Ask(*check, facts, trace, deadline);
    metrics.check_seconds.Observe(absl::ToDoubleSeconds(absl::Now() - start));
    job::v1::CheckResult& result = chain.results.emplace_back();
    result.set_name(check->name);
    if (!answer.ok()) {
      log::Warning(
          "a check is broken",
          {{"job_id", facts["jobId"].Text()}, {"check", check->name}, {"error", answer.status()}});
      metrics.checks[CheckOutcome::kError].Increment();
      result.set_verdict(job::v1::CHECK_VERDICT_ERROR);
      break;
    }
    metrics.checks[answer->allowed ? CheckOutcome::kAllow : CheckOutcome::kDeny].Increment();
    result.set_verdict(answer->allowed ? job::v1::CHECK_VERDICT_ALLOW
                                       : job::v1::CHECK_VERDICT_DENY);
    chain.message = answer->message;
    if (!answer->allowed) break;
  }
  return chain;
}

}  // namespace tollbox::iam
