#include "cli/session/follow.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <utility>

namespace tollbox::cli {
namespace {

constexpr size_t kMaxEventBytes = 8 << 20;

class CommandFollower {
 public:
  CommandFollower(SessionClient& client, std::string_view command_id, const OutputSink& sink,
                  const absl::Notification& stop)
      : client_(client), command_id_(command_id), sink_(sink), stop_(stop) {}

  absl::StatusOr<json::Value> Run() {
    for (absl::Duration pause = absl::Milliseconds(100);;) {
      absl::StatusOr<json::Value> result = ReadStream();
      if (!absl::IsUnavailable(result.status())) return result;
      if (!broken_since_) {
        broken_since_ = absl::Now();
        pause = absl::Milliseconds(100);
      }
      const absl::Duration broken_for = absl::Now() - *broken_since_;
      if (broken_for >= client_.patience()) return result;
      // A break that mends at once is not worth a word.
      if (broken_for > absl::Seconds(1) && !std::exchange(noted_break_, true)) {
        client_.console().Note(absl::StrCat("Reconnecting after: ", result.status().message()));
      }
      if (stop_.WaitForNotificationWithTimeout(pause)) return absl::CancelledError();
      pause = std::min(2 * pause, absl::Seconds(2));
    }
  }

 private:
  // Unavailable: another try may do better.
  absl::StatusOr<json::Value> ReadStream() {
    Request request =
        client_.To("GET", absl::StrCat("/commands/", command_id_, "?stdoutOffset=", output_offset_,
                                       "&stderrOffset=", error_offset_));
    request.headers.emplace_back("Accept", "text/event-stream");
    request.cancelled = [this] { return stop_.HasBeenNotified(); };
    EventParser parser;
    request.sink = [&](const http_client::Response&, std::string_view piece) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const std::vector<ServerEvent> events, parser.Add(piece));
      for (const ServerEvent& event : events) Handle(event);
      return absl::OkStatus();
    };
    last_.reset();
    absl::StatusOr<Reply> reply = client_.SendOnce(request);
    if (last_ && last_->json.AsObject() != nullptr && last_->ok()) {
      last_->json.Set("outputMissing", noted_gap_);
      return last_->json;
    }
    if (last_) reply = *last_;
    if (!reply.ok()) return reply.status();
    if (reply->ok()) return absl::UnavailableError("the stream ended before the command did");
    if (reply->status >= 500 || reply->status == 429) {
      return absl::UnavailableError(reply->Problem());
    }
    if (reply->status != 404) return client_.Refusal(*reply);
    return absl::AbortedError(
        absl::StrCat("the command is gone, as after a restart that kept only the files (",
                     reply->Problem(), ")"));
  }

  void Handle(const ServerEvent& event) {
    const json::Value data = json::Parse(event.data).value_or(nullptr);
    if (event.name == "error") {
      const int64_t status =
          std::clamp<int64_t>(data["status"].AsInteger().value_or(500), 400, 599);
      last_ = Reply{.status = static_cast<int>(status), .body = event.data, .json = data};
      return;
    }
    broken_since_.reset();
    if (std::exchange(noted_break_, false)) client_.console().Note("Reconnected.");
    if (event.name == "result") last_ = Reply{.status = 200, .json = data};
    const bool is_output = event.name == "stdout";
    if ((!is_output && event.name != "stderr") || stop_.HasBeenNotified()) return;
    if (data["truncated"].AsBool() == true && !std::exchange(noted_gap_, true)) {
      client_.console().Note(
          "Some output is missing, since it came faster than it was read. To have it all, send it "
          "to a file and use `tollbox session cp`.");
    }
    int64_t& offset = is_output ? output_offset_ : error_offset_;
    offset = data["offset"].AsInteger().value_or(offset);
    const std::string_view text = data["text"].Text();
    sink_(is_output ? text : "", is_output ? "" : text);
  }

  SessionClient& client_;
  const std::string_view command_id_;
  const OutputSink& sink_;
  const absl::Notification& stop_;

  int64_t output_offset_ = 0;
  int64_t error_offset_ = 0;
  // The stream's `result` or `error`.
  std::optional<Reply> last_;
  std::optional<absl::Time> broken_since_;
  bool noted_break_ = false;
  bool noted_gap_ = false;
};

}  // namespace

absl::StatusOr<std::vector<ServerEvent>> EventParser::Add(std::string_view piece) {
  std::vector<ServerEvent> events;
  while (!piece.empty()) {
    const size_t end = piece.find('\n');
    line_ += piece.substr(0, end);
    if (line_.size() + event_.data.size() > kMaxEventBytes) {
      return absl::DataLossError("the stream has an event that is too large");
    }
    if (end == std::string_view::npos) break;
    piece.remove_prefix(end + 1);

    std::string_view line = absl::StripSuffix(line_, "\r");
    if (line.empty()) {
      events.push_back(std::exchange(event_, {}));
    } else if (absl::ConsumePrefix(&line, "event:")) {
      event_.name = absl::StripPrefix(line, " ");
    } else if (absl::ConsumePrefix(&line, "data:")) {
      absl::StrAppend(&event_.data, event_.data.empty() ? "" : "\n", absl::StripPrefix(line, " "));
    }
    line_.clear();
  }
  return events;
}

absl::StatusOr<json::Value> FollowCommand(SessionClient& client, std::string_view command_id,
                                          const OutputSink& sink, const absl::Notification& stop) {
  return CommandFollower(client, command_id, sink, stop).Run();
}

}  // namespace tollbox::cli
