#pragma once

#include <absl/status/status.h>

#include <iosfwd>
#include <string>
#include <string_view>

#include "libs/json/value.h"

namespace tollbox::cli {

// A command's output: one result on standard output, and all else on standard error. Text may
// quote a server, so control characters in it never reach the terminal.
class Console {
 public:
  Console(std::ostream& out, std::ostream& err, bool json) : out_(out), err_(err), json_(json) {}

  bool json() const { return json_; }

  // Prints `data` under --json, and otherwise `text`.
  void Result(const json::Value& data, std::string_view text);
  // Progress and remarks.
  void Note(std::string_view text);
  // Under --json, {"error": ...} stands in for a result that was not printed.
  void Fail(const absl::Status& status);

 private:
  std::ostream& out_;
  std::ostream& err_;
  bool json_;
  bool has_result_ = false;
};

// The text as one word of a shell command.
std::string ShellQuote(std::string_view text);

}  // namespace tollbox::cli
