#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "libs/policy/policy.h"

// Outside checks, without the I/O: what to ask a service, and what its answer means.
namespace tollbox::policy {

// All of a call's checks must fit in the gateway's deadline.
inline constexpr absl::Duration kMostTimeForChecks = absl::Seconds(10);

struct CheckAnswer {
  bool allowed = false;
  // For the caller, when it is not.
  std::string message;
};

struct Check {
  // The body to POST. `facts` are a call's, with `redactedArgs`, `jobId` and `policyDigest`.
  json::Value Question(const json::Value& facts) const;
  // An error: the reply says neither yes nor no. It never quotes the body.
  absl::StatusOr<CheckAnswer> Interpret(int status, std::string_view body) const;

  std::string name;
  std::string url;
  absl::Duration timeout;
  std::set<std::string, std::less<>> tools;
  std::vector<std::pair<std::string, std::string>> headers;
  // Its strings may hold ${path}.
  json::Value request;
  std::vector<Condition> allow_if;
  std::set<int64_t> deny_statuses;
  std::optional<Path> reason_from;
  std::string message;
};

// Splits a template's string, so that the odd parts are the paths that stood in ${ }.
std::vector<std::string_view> SplitTemplate(std::string_view text);

}  // namespace tollbox::policy
