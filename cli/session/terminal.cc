#include "cli/session/terminal.h"

#include <absl/log/absl_check.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace tollbox::cli {
namespace {

// Never closed, since a handler may still be running on another thread.
int signal_pipe[2] = {-1, -1};

void WriteToSignalPipe(int signal) {
  const int error = errno;
  const auto byte = static_cast<unsigned char>(signal);
  [[maybe_unused]] const ssize_t written = write(signal_pipe[1], &byte, 1);
  errno = error;
}

}  // namespace

SignalCatcher::SignalCatcher(const std::vector<int>& signals) {
  if (signal_pipe[0] < 0) ABSL_PCHECK(pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK) == 0);
  struct sigaction action{};
  action.sa_handler = WriteToSignalPipe;
  action.sa_flags = SA_RESTART;
  for (const int signal : signals) sigaction(signal, &action, &before_[signal]);
}

SignalCatcher::~SignalCatcher() {
  for (const auto& [signal, action] : before_) sigaction(signal, &action, nullptr);
  while (Take()) continue;
}

std::vector<int> SignalCatcher::Interruptions() {
  std::vector<int> signals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
  std::erase_if(signals, [](int signal) {
    struct sigaction action{};
    return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
  });
  return signals;
}

int SignalCatcher::fd() const { return signal_pipe[0]; }

std::optional<int> SignalCatcher::Take() {
  unsigned char signal = 0;
  if (read(fd(), &signal, 1) != 1) return std::nullopt;
  return signal;
}

RawTerminal::RawTerminal(Console& console) : console_(console) {
  tcgetattr(STDIN_FILENO, &before_);
  termios raw = before_;
  cfmakeraw(&raw);
  // Not TCSAFLUSH, which would drop what was typed ahead.
  tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  console_.SetRaw(true);
}

RawTerminal::~RawTerminal() {
  console_.SetRaw(false);
  tcsetattr(STDIN_FILENO, TCSANOW, &before_);
}

json::Value TerminalSize() {
  winsize size{};
  ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
  return json::Object{{"cols", size.ws_col > 0 ? size.ws_col : 80},
                      {"rows", size.ws_row > 0 ? size.ws_row : 24}};
}

std::optional<std::string> EscapeFilter::Filter(std::string_view keys) {
  std::string passed;
  for (const char key : keys) {
    if (std::exchange(holds_tilde_, false)) {
      if (key == '.') return std::nullopt;
      if (key != '~') passed += '~';
    } else if (at_line_start_ && key == '~') {
      holds_tilde_ = true;
      continue;
    }
    passed += key;
    at_line_start_ = key == '\r' || key == '\n';
  }
  return passed;
}

}  // namespace tollbox::cli
