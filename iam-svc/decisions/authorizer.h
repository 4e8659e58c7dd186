#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>

#include "iam-svc/decisions/admission.h"
#include "iam-svc/policies/rulebook.h"
#include "iam-svc/store.h"
#include "libs/policy/decide.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::iam {

struct Terms {
  // For each address that brings neither a key nor a payment. Zero refuses such calls.
  int64_t free_calls_per_minute = 60;
  // How long a request waits for an operator, and then how long the decision stands.
  absl::Duration approval_ttl = absl::Hours(1);
};

// Decides whether a job may run: by its policy, then the outside checks, then its limits, and last
// an operator, who is so asked only about what could run. Safe to call from any thread.
class Authorizer {
 public:
  Authorizer(Terms terms, Rulebook& rulebook, Store& store, Metrics& metrics);

  // An allowed job counts against its limits once, however many attempts ask; a refused one does
  // not count. An error means that we could not find out.
  Task<absl::StatusOr<Decision>> Authorize(const v1::AuthorizeRequest& request);

  Task<absl::StatusOr<std::shared_ptr<const policy::Policy>>> PolicyOf(
      const job::v1::Caller& caller);

 private:
  Admission Prepare(const v1::AuthorizeRequest& request, const policy::Call& call,
                    const policy::Verdict& verdict) const;
  // Adds the checks' verdicts to the admission's grounds.
  Task<absl::StatusOr<Decision>> Consult(const policy::Policy& policy, const policy::Call& call,
                                         Admission& admission);

  const Terms terms_;
  Rulebook& rulebook_;
  Store& store_;
  Metrics& metrics_;
  // Apart from the store's threads, so that a slow check delays no other call.
  WorkerPool askers_;
  Batcher<const Admission*, absl::StatusOr<Decision>> admissions_{store_.ByKey(Admission::Commit)};
};

}  // namespace tollbox::iam
