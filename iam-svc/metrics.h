#pragma once

#include "common/telemetry/metrics.h"

namespace tollbox::iam {

enum class KeyResult { kAccepted, kRefused, kFailed };
enum class DecisionResult { kAllowed, kDenied, kLimited, kFailed };

struct Metrics {
  explicit Metrics(telemetry::Registry& registry)
      : authentications(registry, "tollbox_iam_authentications_total", "API keys checked.",
                        "result", {"accepted", "refused", "failed"}),
        decisions(registry, "tollbox_iam_decisions_total", "Requests to authorize a job.", "result",
                  {"allowed", "denied", "limited", "failed"}),
        given_back(registry.GetCounter("tollbox_iam_given_back_total",
                                       "Jobs that never ran, and whose counts were given back.")) {}

  telemetry::CounterBy<KeyResult> authentications;
  telemetry::CounterBy<DecisionResult> decisions;
  telemetry::Counter& given_back;
};

}  // namespace tollbox::iam
