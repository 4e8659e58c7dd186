#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <string>
#include <variant>

#include "iam-svc/limits/counters.h"
#include "libs/policy/policy.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::iam {

struct Rules {
  policy::Policy policy;
  // For each address that brings neither a key nor a payment. Zero refuses such calls.
  int64_t free_calls_per_minute = 60;
};

struct Allowed {
  std::string policy_digest;
  std::string rule;
};

struct Denied {
  std::string rule;
  std::string message;
};

struct Limited {
  std::string rule;
  std::string message;
  absl::Duration retry_after;
};

using Decision = std::variant<Allowed, Denied, Limited>;

// Decides whether a job may run. Calls block, and are safe from any thread.
class Authorizer {
 public:
  Authorizer(Rules rules, Counters& counters) : rules_(std::move(rules)), counters_(counters) {}

  // An allowed job counts against its limits once, however many attempts ask; a refused one does
  // not count. An error means that we could not find out.
  absl::StatusOr<Decision> Authorize(const v1::AuthorizeRequest& request, absl::Time now) const;

 private:
  const Rules rules_;
  Counters& counters_;
};

}  // namespace tollbox::iam
