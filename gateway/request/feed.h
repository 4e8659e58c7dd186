#pragma once

#include <absl/synchronization/mutex.h>

#include <deque>
#include <optional>
#include <string>
#include <variant>

#include "common/async/latch.h"
#include "gateway/request/request.h"

namespace tollbox::gateway {

// A job's progress, for one reader. The writer never waits, since a command's kept output is
// bounded. Thread-safe.
class Feed {
 public:
  // The job is paid for, and its command has started.
  struct Started {
    std::string job_id;
    // What acknowledges the payment.
    Headers headers;
  };
  // Valid UTF-8.
  struct Output {
    std::string standard_output;
    std::string standard_error;
  };
  // The answer comes last. A refusal or a replay may be all that there is.
  using Event = std::variant<Started, Output, Answer<Reply>>;

  void Push(Event event);
  // Any bytes that end between characters. Output that is still unread is joined.
  void PushOutput(std::string_view standard_output, std::string_view standard_error);
  // Gives nothing if no event came in time.
  Task<std::optional<Event>> Next(absl::Duration patience);

 private:
  Latch Ready();
  std::optional<Event> Take();

  absl::Mutex mutex_;
  std::deque<Event> events_ ABSL_GUARDED_BY(mutex_);
  // Set while there is an event to take.
  Latch ready_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::gateway
