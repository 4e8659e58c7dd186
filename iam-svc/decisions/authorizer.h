#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>

#include "iam-svc/decisions/decision.h"
#include "iam-svc/policies/rule_set.h"
#include "iam-svc/store/store.h"
#include "libs/policy/decide.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::iam {

struct AuthorizerOptions {
  // For each address that brings neither a key nor a payment. Zero refuses such calls.
  int64_t free_calls_per_minute = 60;
  // How long a request waits for an operator, and then how long the decision stands.
  absl::Duration approval_ttl = absl::Hours(1);
};

// Decides whether a job may run: by its policy, then the outside checks, then its limits, and last
// an operator, who is so asked only about what could run. Safe to call from any thread.
class Authorizer {
 public:
  Authorizer(AuthorizerOptions options, RuleSet& rule_set, Store& store, Metrics& metrics);

  // An allowed job counts against its limits once, however many attempts ask; a refused one does
  // not count. An error means that we could not find out.
  Task<absl::StatusOr<Decision>> Authorize(const v1::AuthorizeRequest& request);

  Task<absl::StatusOr<std::shared_ptr<const policy::Policy>>> PolicyOf(
      const job::v1::Caller& caller);

 private:
  PendingDecision Prepare(const v1::AuthorizeRequest& request, const policy::Call& call,
                          const policy::Verdict& verdict) const;
  // Adds the checks' verdicts to the pending decision's grounds.
  Task<absl::StatusOr<Decision>> RunChecks(const policy::Policy& policy, const policy::Call& call,
                                           PendingDecision& pending);

  const AuthorizerOptions options_;
  RuleSet& rule_set_;
  Store& store_;
  Metrics& metrics_;
  // Apart from the store's threads, so that a slow check delays no other call.
  WorkerPool check_threads_;
  Batcher<const PendingDecision*, absl::StatusOr<Decision>> commits_{
      store_.ByKey(PendingDecision::Commit)};
};

}  // namespace tollbox::iam
