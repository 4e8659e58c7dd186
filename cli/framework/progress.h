#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/clock.h>

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

#include "common/async/periodic.h"

namespace tollbox::cli {

// Says what a command is waiting for, once it has been silent for a while. Thread-safe.
class Progress {
 public:
  enum class Style {
    kNone,
    // One line that is rewritten, and wiped before other output.
    kTerminal,
    // A line each time, at growing intervals, for a log.
    kLines,
  };

  // kTerminal if standard error is one, unless TOLLBOX_PROGRESS is `on` or `off`.
  static Style WantedStyle();

  Progress(std::ostream& err, Style style, absl::Duration silence = absl::Seconds(1));
  ~Progress() { End(); }

  void SetActivity(std::string_view activity);
  // Writes to either stream without colliding with the status line.
  void Write(std::ostream& stream, std::string_view text);
  // Nothing is shown from here on, and the thread is gone.
  void End();

 private:
  absl::Duration Show();
  void Wipe() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::ostream& err_;
  const Style style_;
  const absl::Time start_ = absl::Now();
  absl::Mutex mutex_;
  absl::Duration interval_ ABSL_GUARDED_BY(mutex_);
  std::string activity_ ABSL_GUARDED_BY(mutex_) = "Working";
  // It starts as true, since the first look comes at once.
  bool wrote_ ABSL_GUARDED_BY(mutex_) = true;
  bool shown_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<Periodic> watcher_;
};

}  // namespace tollbox::cli
