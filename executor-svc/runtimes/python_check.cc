#include "executor-svc/runtimes/python_check.h"

#include <absl/status/status_macros.h>

#include "executor-svc/stopwatch.h"
#include "libs/json/json.h"

namespace tollbox::executor {
namespace {

using guest::Type;

constexpr absl::Duration kTimeout = absl::Seconds(10);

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
                          init.Receive(kTimeout - waited.Elapsed()));
    if (!frame || frame->type == Type::kExited || waited.Elapsed() > kTimeout ||
        answer.size() > guest::kChunkBytes) {
      return absl::UnavailableError("Python gave no verdict on the code");
    }
    if (frame->type == Type::kStdinTaken) send_piece();
    if (frame->type == Type::kStderr) answer += frame->payload;
  }
  return answer;
}

}  // namespace

absl::StatusOr<std::optional<job::v1::Outcome>> CheckPythonCode(Sandbox& sandbox, uint32_t id,
                                                                std::string_view code) {
  ABSL_ASSIGN_OR_RETURN(std::string answer, Ask(sandbox.init(), id, json::Write(code) + "\n"));
  const json::Value verdict = json::Parse(answer).value_or(nullptr);
  if (verdict["accepted"].AsBool() == true) return std::nullopt;
  if (verdict["error_type"].Text().empty()) {
    return absl::UnavailableError("Python's verdict on the code cannot be read");
  }
  job::v1::Outcome outcome;
  outcome.set_rejected(true);
  outcome.set_exit_code(1);
  outcome.set_standard_error(std::move(answer));
  return outcome;
}

}  // namespace tollbox::executor
