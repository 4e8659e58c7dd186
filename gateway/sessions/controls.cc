#include "gateway/sessions/controls.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <csignal>
#include <map>

#include "operations/sandbox/arguments.h"
#include "operations/sandbox/workspace.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using operations::Literal;
using operations::Wrong;
using sandbox::v1::ControlCommandRequest;

absl::Status ReadInput(const json::Value& arguments, ControlCommandRequest& request) {
  sandbox::v1::Input& input = *request.mutable_input();
  input.set_close(arguments["close"] == true);
  const int given = int{!arguments["text"].IsNull()} + int{!arguments["base64"].IsNull()};
  if (given > 1 || (given == 0 && !input.close()))
    return Wrong("Send either text or base64, or close.");
  ABSL_ASSIGN_OR_RETURN(*input.mutable_content(),
                        operations::DecodeBase64("base64", arguments["base64"].Text()));
  input.mutable_content()->append(arguments["text"].Text());
  if (input.content().size() <= operations::kMaxInputBytes) return absl::OkStatus();
  return Wrong("The input must be at most 1 MiB. Send it in parts.");
}

absl::Status ReadSignal(const json::Value& arguments, ControlCommandRequest& request) {
  const std::map<std::string, int> signals = {
      {"SIGHUP", SIGHUP},   {"SIGINT", SIGINT},    {"SIGQUIT", SIGQUIT}, {"SIGKILL", SIGKILL},
      {"SIGUSR1", SIGUSR1}, {"SIGUSR2", SIGUSR2},  {"SIGTERM", SIGTERM}, {"SIGCONT", SIGCONT},
      {"SIGSTOP", SIGSTOP}, {"SIGWINCH", SIGWINCH}};
  const std::string name = absl::AsciiStrToUpper(arguments["signal"].Text());
  const auto found = signals.find(absl::StrCat("SIG", absl::StripPrefix(name, "SIG")));
  if (found == signals.end()) {
    return Wrong("signal must be one of ", absl::StrJoin(signals | std::views::keys, ", "), ".");
  }
  request.set_signal(found->second);
  return absl::OkStatus();
}

absl::Status ReadResize(const json::Value& arguments, ControlCommandRequest& request) {
  *request.mutable_resize() = operations::TerminalOf(arguments);
  return absl::OkStatus();
}

}  // namespace

const Control& InputControl() {
  static const Control& input =
      *new Control{"input", operations::SandboxInput().description, Literal(R"({
        "type": "object",
        "properties": {
          "text": {"type": "string", "description": "End a line with \\n. On a terminal, Ctrl-C is \\u0003."},
          "base64": {"type": "string", "description": "Any bytes, in place of text."},
          "close": {"type": "boolean", "default": false, "description": "Then end the input."}
        }
      })"),
                   Literal(R"({"text": "yes\n"})"), ReadInput};
  return input;
}

const Control& SignalControl() {
  static const Control& signal =
      *new Control{"signal", "Sends a signal to a command's process group.", Literal(R"({
        "type": "object",
        "required": ["signal"],
        "properties": {"signal": {"type": "string", "description": "Such as SIGINT or SIGTERM."}}
      })"),
                   Literal(R"({"signal": "SIGINT"})"), ReadSignal};
  return signal;
}

const Control& ResizeControl() {
  static const Control& resize = *new Control{"resize", "Changes the size of a command's terminal.",
                                              operations::TerminalSchema(),
                                              Literal(R"({"cols": 120, "rows": 40})"), ReadResize};
  return resize;
}

}  // namespace tollbox::gateway
