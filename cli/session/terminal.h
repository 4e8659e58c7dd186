#pragma once

#include <absl/status/statusor.h>
#include <termios.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/framework/console.h"
#include "libs/json/value.h"

// This machine's end of a command that runs in a session: its terminal and its signals.
namespace tollbox::cli {

// Catches signals while it lives, whichever thread they come to. REQUIRES: one at a time.
class SignalCatcher {
 public:
  explicit SignalCatcher(const std::vector<int>& signals);
  SignalCatcher(const SignalCatcher&) = delete;
  ~SignalCatcher();

  // Those that ask a program to end, less any that we were told to ignore, as by `nohup`.
  static std::vector<int> Interruptions();

  // Polls as readable while Take has one to give.
  int fd() const;
  std::optional<int> Take();

 private:
  std::map<int, struct sigaction> before_;
};

// While it lives, each key goes to standard input as it is, with no echo.
class RawTerminal {
 public:
  explicit RawTerminal(Console& console);
  RawTerminal(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  Console& console_;
  termios before_{};
};

// Undoes what a full-screen program sets, for when it was cut off and could not.
inline constexpr std::string_view kResetTerminalModes =
    "\x1b[0m\x1b[?25h\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\r\n";

// {cols, rows}
json::Value TerminalSize();

// Finds ssh's way out of a stuck terminal: `~.` at the start of a line. There, `~~` is one `~`.
class EscapeFilter {
 public:
  // The keys to pass on, or nothing if the user wants to leave.
  std::optional<std::string> Filter(std::string_view keys);

 private:
  bool at_line_start_ = true;
  bool holds_tilde_ = false;
};

}  // namespace tollbox::cli
