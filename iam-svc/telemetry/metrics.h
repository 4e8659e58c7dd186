#pragma once

#include "common/telemetry/metrics.h"

namespace tollbox::iam {

enum class KeyResult { kAccepted, kRefused, kFailed };
enum class DecisionResult { kAllowed, kDenied, kLimited, kAwaitingApproval, kFailed };
enum class CheckOutcome { kAllow, kDeny, kError };
enum class ReloadResult { kLoaded, kRefused };

struct Metrics {
  explicit Metrics(telemetry::Registry& registry)
      : authentications(registry, "tollbox_iam_authentications_total", "API keys checked.",
                        "result", {"accepted", "refused", "failed"}),
        decisions(registry, "tollbox_iam_decisions_total", "Requests to authorize a job.", "result",
                  {"allowed", "denied", "limited", "awaiting_approval", "failed"}),
        checks(registry, "tollbox_iam_checks_total", "Questions put to outside checks.", "result",
               {"allow", "deny", "error"}),
        check_seconds(
            registry.GetHistogram("tollbox_iam_check_seconds", "How long an outside check took.")),
        reloads(registry, "tollbox_iam_reloads_total", "Edits to policy and check files.", "result",
                {"loaded", "refused"}),
        refused_files(registry.GetGauge("tollbox_iam_refused_files",
                                        "Files whose latest edit is not in force.")),
        given_back(registry.GetCounter("tollbox_iam_given_back_total",
                                       "Jobs that never ran, and whose counts were given back.")) {}

  telemetry::CounterBy<KeyResult> authentications;
  telemetry::CounterBy<DecisionResult> decisions;
  telemetry::CounterBy<CheckOutcome> checks;
  telemetry::Histogram& check_seconds;
  telemetry::CounterBy<ReloadResult> reloads;
  telemetry::Gauge& refused_files;
  telemetry::Counter& given_back;
};

}  // namespace tollbox::iam
