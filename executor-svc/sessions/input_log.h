#pragma once

#include <absl/synchronization/mutex.h>

#include <list>
#include <string>
#include <vector>

#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::executor {

// The records of interactive commands that have ended, until a gateway says that the ledger has
// them. Thread-safe.
class InputLog {
 public:
  void Add(sandbox::v1::InputRecord record);
  // The oldest few, without their salts.
  std::vector<sandbox::v1::InputRecord> Pending() const;
  void Forget(const std::string& job_id);

 private:
  mutable absl::Mutex mutex_;
  std::list<sandbox::v1::InputRecord> records_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::executor
