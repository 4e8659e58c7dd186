#pragma once

#include <absl/time/time.h>

#include <span>
#include <string>
#include <vector>

#include "iam-svc/telemetry/metrics.h"
#include "libs/policy/check.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::iam {

struct ChainResult {
  // One for each check that was asked. Only the last can be anything but "allow".
  std::vector<job::v1::CheckResult> results;
  // For the caller, if the last one denied.
  std::string message;
};

struct Question {
  const policy::Check* check;
  // As for Check::Question.
  json::Value facts;
};

// Asks in turn, until a check does not allow. It blocks. Each has its own timeout, but none is
// given time past `deadline`. `trace`, if any, goes as the `traceparent` header.
ChainResult AskChecks(std::span<const Question> questions, std::string_view trace,
                      absl::Time deadline, Metrics& metrics);

}  // namespace tollbox::iam
