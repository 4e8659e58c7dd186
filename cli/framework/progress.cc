#include "cli/framework/progress.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <ostream>
#include <utility>

namespace tollbox::cli {
namespace {

constexpr absl::Duration kLongestInterval = absl::Seconds(30);

}  // namespace

Progress::Style Progress::WantedStyle() {
  const char* variable = std::getenv("TOLLBOX_PROGRESS");
  const std::string_view wish = variable != nullptr ? variable : "";
  if (wish == "off") return Style::kNone;
  if (isatty(STDERR_FILENO) != 0) return Style::kTerminal;
  return wish == "on" ? Style::kLines : Style::kNone;
}

Progress::Progress(std::ostream& err, Style style, absl::Duration silence)
    : err_(err), style_(style), interval_(silence) {
  if (style == Style::kNone) return;
  // A command may wait for a signal, which this thread must not take from it.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  watcher_.emplace([this] { return Show(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Progress::SetActivity(std::string_view activity) {
  const absl::MutexLock lock(mutex_);
  activity_ = activity;
}

void Progress::Write(std::ostream& stream, std::string_view text) {
  const absl::MutexLock lock(mutex_);
  Wipe();
  wrote_ = true;
  stream << text << std::flush;
}

void Progress::End() {
  watcher_.reset();
  const absl::MutexLock lock(mutex_);
  Wipe();
}

absl::Duration Progress::Show() {
  const absl::MutexLock lock(mutex_);
  if (std::exchange(wrote_, false) || activity_.empty()) return interval_;
  Wipe();
  shown_ = style_ == Style::kTerminal;
  err_ << activity_ << "... " << absl::ToInt64Seconds(absl::Now() - start_)
       << (shown_ ? " s" : " s\n") << std::flush;
  if (!shown_) interval_ = std::min(2 * interval_, kLongestInterval);
  return interval_;
}

void Progress::Wipe() {
  if (std::exchange(shown_, false)) err_ << "\r\x1b[K" << std::flush;
}

}  // namespace tollbox::cli
