#include "iam-svc/decisions/authorizer.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "iam-svc/decisions/subject.h"
#include "libs/text/text.h"

namespace tollbox::iam {
namespace {

constexpr char kFreeCallsRule[] = "free_calls_per_minute";

policy::Limit FreeCallsLimit(int64_t max) {
  return {.rule = kFreeCallsRule,
          .counter = kFreeCallsRule,
          .window_name = "minute",
          .window = absl::Minutes(1),
          .max = max};
}

Limited Over(const policy::Limit& limit, absl::Time now) {
  const absl::Duration wait = absl::Ceil(limit.WindowEnd(now) - now, absl::Seconds(1));
  return {limit.rule,
          absl::StrCat("the limit of ", limit.max, limit.max == 1 ? " call" : " calls", " per ",
                       limit.window_name, " (", limit.rule, ") is used up; try again in ", wait,
                       limit.rule == kFreeCallsRule ? ", or send an API key or a paid call" : ""),
          wait};
}

}  // namespace

absl::StatusOr<Decision> Authorizer::Authorize(const v1::AuthorizeRequest& request,
                                               absl::Time now) const {
  policy::Verdict verdict = policy::Decide(rules_.policy, request.operation());
  if (!verdict.allowed) {
    return Denied{verdict.rule,
                  absl::StrCat("the policy does not allow ", text::Quote(request.operation()),
                               "; ask the operator to list it under \"tools\"")};
  }
  if (IsAnonymous(request.caller())) {
    if (rules_.free_calls_per_minute == 0) {
      return Denied{kFreeCallsRule,
                    "free calls are turned off here; send an API key or a paid call"};
    }
    verdict.limits.push_back(FreeCallsLimit(rules_.free_calls_per_minute));
  }
  if (!verdict.limits.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<policy::Limit> full,
                          counters_.Reserve({request.job_id(), request.attempt()},
                                            SubjectOf(request.caller()), verdict.limits, now));
    if (full) return Over(*full, now);
  }
  return Allowed{rules_.policy.digest, verdict.rule};
}

}  // namespace tollbox::iam
