#pragma once

#include <string_view>

namespace tollbox::executor::guest {

inline constexpr int kCellTimedOutCode = 124, kInterpreterDiedCode = 125;

// Has the interpreter that listens under `name` run the cell on standard input. This is what makes
// a cell a command like any other: the interpreter takes over this process's standard output,
// standard error and descriptor 3 while the cell runs, and this exits when the cell ends.
//
//   we send        our process id and the cell's options in JSON, each on a line, and the cell
//   it answers     its process id and a line feed, as it begins
//   and then       "0" or "1" and a line feed, for whether the cell raised an error
//
// The exit code is that digit, 124 after `timeout_ms`, or 125 if the interpreter has died. SIGINT
// interrupts the cell, as its timeout does.
int RunCell(std::string_view name, std::string_view timeout_ms);

}  // namespace tollbox::executor::guest
