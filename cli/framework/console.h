#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <iosfwd>
#include <string>
#include <string_view>

#include "cli/framework/progress.h"
#include "libs/json/value.h"

namespace tollbox::cli {

// A command's output: one result on standard output, and all else on standard error. Text may
// quote a server, so control characters in it never reach the terminal.
class Console {
 public:
  Console(std::ostream& out, std::ostream& err, bool json,
          Progress::Style style = Progress::Style::kNone)
      : out_(out), err_(err), json_(json), progress_(err, style) {}

  bool json() const { return json_; }

  // Prints `data` under --json, and otherwise `text`.
  void Result(const json::Value& data, std::string_view text);
  // Passes on a job's two streams. Only a terminal is given anything but their exact bytes.
  void Relay(std::string_view output, std::string_view errors);
  // Remarks.
  void Note(std::string_view text);
  // What the status line says, should the command be slow: "Waiting for the job".
  // With no text, there is no such line.
  void Doing(std::string_view activity) { progress_.SetActivity(activity); }
  // While the terminal is raw and a session's program draws on it, Relay gives it exact bytes, and
  // each remark is set apart from them.
  void SetRaw(bool raw) { raw_ = raw; }
  // For a command that serves until it is stopped.
  void EndProgress() { progress_.End(); }
  // Under --json, {"error": ...} stands in for a result that was not printed.
  void Fail(const absl::Status& status);

 private:
  void PrintLine(std::ostream& stream, std::string_view text);

  std::ostream& out_;
  std::ostream& err_;
  bool json_;
  bool has_result_ = false;
  std::atomic<bool> raw_ = false;
  Progress progress_;
};

// The text as one word of a shell command.
std::string ShellQuote(std::string_view text);

}  // namespace tollbox::cli
