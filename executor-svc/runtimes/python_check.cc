#include "executor-svc/runtimes/python_check.h"

#include <absl/status/status_macros.h>

#include "executor-svc/stopwatch.h"
#include "libs/json/json.h"

namespace tollbox::executor {
namespace {

using guest::Type;

constexpr absl::Duration kCheckTimeout = absl::Seconds(10);
// A check that fails after this much work was failed by the code: nested `finally` blocks, for one,
// double the compiler's work at each level.
constexpr absl::Duration kGreatCpuTime = absl::Seconds(2);
constexpr std::string_view kTooComplex =
    R"({"error_type":"syntax_error","error":"SyntaxError: the code is too complex to compile"})"
    "\n";

// Sends the request a piece at a time, and gives the line that answers it.
absl::StatusOr<std::string> Ask(Channel& init, uint32_t id, std::string_view request) {
  const auto send_piece = [&] {
    const std::string_view piece = request.substr(0, guest::kChunkBytes);
    request.remove_prefix(piece.size());
    // An empty piece would close the input, which lets the code start.
    if (!piece.empty()) init.Send({Type::kStdin, id, std::string(piece)});
  };
  send_piece();
  std::string answer;
  for (const Stopwatch waited; !answer.ends_with('\n');) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<guest::Frame> frame,
                          init.Receive(kCheckTimeout - waited.Elapsed()));
    if (!frame || frame->type == Type::kExited || waited.Elapsed() > kCheckTimeout ||
        answer.size() > guest::kChunkBytes) {
      return absl::UnavailableError("Python gave no verdict on the code");
    }
    if (frame->type == Type::kStdinTaken) send_piece();
    if (frame->type == Type::kStderr) answer += frame->payload;
  }
  return answer;
}

job::v1::Outcome Rejected(std::string_view report) {
  job::v1::Outcome outcome;
  outcome.set_rejected(true);
  outcome.set_exit_code(1);
  outcome.set_standard_error(report);
  return outcome;
}

}  // namespace

absl::StatusOr<std::optional<job::v1::Outcome>> CheckPythonCode(Sandbox& sandbox, uint32_t id,
                                                                std::string_view code) {
  ABSL_ASSIGN_OR_RETURN(const Usage before, sandbox.Measure());
  const absl::StatusOr<std::string> answer = Ask(sandbox.init(), id, json::Write(code) + "\n");
  if (!answer.ok()) {
    ABSL_ASSIGN_OR_RETURN(const Usage after, sandbox.Measure());
    const bool overworked = after.out_of_memory || after.cpu_time - before.cpu_time > kGreatCpuTime;
    if (overworked) return Rejected(kTooComplex);
    return answer.status();
  }
  const json::Value verdict = json::Parse(*answer).value_or(nullptr);
  if (verdict["accepted"].AsBool() == true) return std::nullopt;
  if (!verdict["error_type"].Text().empty()) return Rejected(*answer);
  return absl::UnavailableError("Python's verdict on the code cannot be read");
}

}  // namespace tollbox::executor
