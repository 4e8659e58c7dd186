#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <span>
#include <string>
#include <vector>

#include "iam-svc/metrics.h"
#include "libs/policy/check.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::iam {

struct ChainResult {
  // One for each check that was asked. Only the last can be anything but "allow".
  std::vector<job::v1::CheckResult> results;
  // For the caller, if the last one denied.
  std::string message;
};

// Asks the checks in turn, until one does not allow. It blocks. Each has its own timeout, but none
// is given time past `deadline`. `facts` are those of Check::Question. `trace`, if any, goes as the
// `traceparent` header.
ChainResult AskChecks(std::span<const policy::Check* const> checks, const json::Value& facts,
                      std::string_view trace, absl::Time deadline, Metrics& metrics);

}  // namespace tollbox::iam
