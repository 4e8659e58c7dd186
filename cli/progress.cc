#include "cli/progress.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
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
    : err_(err), style_(style), silence_(silence) {
  if (style == Style::kNone) return;
  // A command may wait for a signal, which this thread must not take from it.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  watcher_ = std::thread(&Progress::Watch, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Progress::SetActivity(std::string_view activity) {
  const std::scoped_lock lock(mutex_);
  activity_ = activity;
}

void Progress::Write(std::ostream& stream, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  Wipe();
  wrote_ = true;
  stream << text << std::flush;
}

void Progress::End() {
  {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
    Wipe();
  }
  ending_.notify_all();
  if (watcher_.joinable()) watcher_.join();
}

void Progress::Watch() {
  const absl::Time start = absl::Now();
  std::unique_lock lock(mutex_);
  absl::Duration interval = silence_;
  while (!ending_.wait_for(lock, absl::ToChronoMilliseconds(interval), [&] { return ended_; })) {
    if (std::exchange(wrote_, false)) continue;
    const std::string status =
        absl::StrCat(activity_, "... ", absl::ToInt64Seconds(absl::Now() - start), " s");
    Wipe();
    shown_ = style_ == Style::kTerminal;
    err_ << (shown_ ? status : status + "\n") << std::flush;
    if (!shown_) interval = std::min(2 * interval, kLongestInterval);
  }
}

void Progress::Wipe() {
  if (std::exchange(shown_, false)) err_ << "\r\x1b[K" << std::flush;
}

}  // namespace tollbox::cli
