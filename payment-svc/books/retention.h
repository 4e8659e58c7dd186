#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <string>

#include "common/async/periodic.h"
#include "payment-svc/books/audit/audit.h"
#include "tollbox/books/v1/books.pb.h"

// Pruning: deleting the private records of old jobs that are closed, here and in the ledger's
// index. A paid job is closed once it is delivered, its money has arrived for good, and the log has
// both its receipt and its settlement. Calls block; replicas may race.
namespace tollbox::payment::retention {

// Does a bounded amount of the work, from `progress.next_page_token`, and adds to `progress`.
// InvalidArgument: `before` is too recent, or the token is malformed.
absl::Status PrunePage(const audit::Sources& sources, absl::Time before,
                       books::v1::PruneResponse& progress);

// Prunes all that is older than `age`, at once and then every few hours.
class Horizon {
 public:
  Horizon(const audit::Sources& sources, absl::Duration age)
      : sources_(sources), age_(age), loop_([this] { return Step(); }) {}

 private:
  absl::Duration Step();

  const audit::Sources& sources_;
  const absl::Duration age_;
  books::v1::PruneResponse progress_;
  Periodic loop_;
};

}  // namespace tollbox::payment::retention
