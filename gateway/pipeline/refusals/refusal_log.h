#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "gateway/request/request.h"
#include "gateway/services/services.h"

namespace tollbox::gateway {

// Lets a bounded number of events through in each clock minute, and no caller take them all.
// Thread-safe.
class EventBudget {
 public:
  static constexpr int kPerMinute = 300;
  static constexpr int kPerCallerPerMinute = 30;

  // Nothing if this one is to be left out. Otherwise, how many were left out since the last.
  std::optional<int64_t> Take(const std::string& caller, absl::Time now);
  // For events that Take let through or reported, but that were then not recorded.
  void Omit(int64_t count);

 private:
  absl::Mutex mutex_;
  int64_t minute_ ABSL_GUARDED_BY(mutex_) = 0;
  int taken_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, int> taken_by_ ABSL_GUARDED_BY(mutex_);
  int64_t omitted_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Records in the ledger the requests that were not let run: as a `fault` if the cause is ours,
// and otherwise as a `denial`. The log is never pruned, and a refusal costs its caller nothing, so
// the rate is bounded. Thread-safe.
class RefusalLog {
 public:
  explicit RefusalLog(const Service& ledger) : ledger_(ledger) {}

  struct Refusal {
    std::string_view request_id;
    const job::v1::Caller& caller;
    std::string_view operation;
    std::string_view job_id;
    job::v1::Decision grounds;
  };

  // Gives the problem back, with its entry's `proofHash` if one was written.
  Task<Problem> Record(Refusal refusal, Problem problem);

 private:
  const Service& ledger_;
  EventBudget denials_;
  EventBudget faults_;
};

}  // namespace tollbox::gateway
