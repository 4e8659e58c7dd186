#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace tollbox::gateway {

// The one runtime of all the tools. Any other operation is a runtime of its own.
inline constexpr std::string_view kToolsRuntime = "tools";

// How each runtime's latest calls to this gateway ended. Thread-safe.
class TrackRecord {
 public:
  static constexpr size_t kCallsKept = 100;

  struct Summary {
    size_t calls = 0;
    size_t successes = 0;
    std::optional<absl::Time> last_success;
  };

  void Note(std::string_view runtime, bool succeeded, absl::Time now);
  Summary Of(std::string_view runtime) const;

 private:
  struct Calls {
    std::deque<bool> succeeded;
    std::optional<absl::Time> last_success;
  };

  mutable absl::Mutex mutex_;
  std::map<std::string, Calls, std::less<>> by_runtime_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::gateway
