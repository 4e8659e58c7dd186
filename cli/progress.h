#pragma once

#include <absl/time/time.h>

#include <condition_variable>
#include <iosfwd>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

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
  void Watch();
  void Wipe();

  std::ostream& err_;
  const Style style_;
  const absl::Duration silence_;
  std::mutex mutex_;
  std::condition_variable ending_;
  std::string activity_ = "Working";
  bool wrote_ = false;
  bool shown_ = false;
  bool ended_ = false;
  std::thread watcher_;
};

}  // namespace tollbox::cli
