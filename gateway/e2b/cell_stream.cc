#include "gateway/e2b/cell_stream.h"

#include <absl/strings/str_cat.h>

#include "gateway/e2b/refusals.h"
#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"

namespace tollbox::gateway::e2b {
namespace {

using json::Object;
using json::Value;

// How long the start of a line waits for its end, and how soon a hang-up is noticed.
constexpr absl::Duration kLinePatience = absl::Milliseconds(250);
constexpr absl::Duration kCellKeepalive = absl::Seconds(15);

std::string Line(std::string_view type, Value members = Object()) {
  members.Set("type", type);
  return json::Write(members) + "\n";
}

std::string TextLine(std::string_view stream, std::string_view text) {
  if (text.empty()) return "";
  return Line(stream, Object{{"text", text}, {"timestamp", absl::ToUnixNanos(absl::Now())}});
}

std::string ErrorLine(std::string_view name, std::string_view value) {
  return Line("error", Object{{"name", name}, {"value", value}, {"traceback", ""}});
}

std::string ResultLine(Value result, bool is_main) {
  // The SDKs' users get a string as itself, and not as a console shows it.
  const std::string_view text = result["text"].Text();
  if (is_main && text.size() >= 2 && text.front() == text.back() &&
      text.find_first_of("'\"") == 0 && text.find(text.front(), 1) == text.size() - 1) {
    result.Set("text", text.substr(1, text.size() - 2));
  }
  result.Set("is_main_result", is_main);
  return Line("result", std::move(result));
}

std::string LastLines(const Value& reply) {
  std::string lines;
  if (reply["truncated"] == true)
    lines = TextLine("stderr", "tollbox: the rest of the output is lost\n");
  if (!reply["executionCount"].IsNull())
    lines += Line("number_of_executions", Object{{"execution_count", reply["executionCount"]}});
  for (const auto& [index, result] : std::views::enumerate(operations::Items(reply["results"])))
    lines += ResultLine(result, reply["mainResult"].AsInteger() == index);
  if (const Value& limit = reply["limitExceeded"]; !limit.IsNull()) {
    lines += ErrorLine("LimitExceeded",
                       absl::StrCat("The cell was stopped at its limit on ", limit.Text(), "."));
  } else if (!reply["error"].IsNull()) {
    lines += Line("error", reply["error"]);
  }
  return lines + Line("end_of_execution");
}

class CellStream {
 public:
  CellStream(Sandbox sandbox, std::string job_id, std::shared_ptr<Feed> feed)
      : sandbox_(std::move(sandbox)), job_id_(std::move(job_id)), feed_(std::move(feed)) {}
  CellStream(const CellStream&) = delete;
  ~CellStream() {
    if (!ended_) sandbox_.backend().scope.Spawn(Interrupt(sandbox_, job_id_));
  }

  Task<std::optional<std::string>> NextPiece() {
    if (ended_ || sandbox_.origin().hung_up.IsSet()) co_return std::nullopt;
    std::optional<Feed::Event> event = co_await feed_->Next(kLinePatience);
    const auto* const output = event ? std::get_if<Feed::Output>(&*event) : nullptr;
    if (output != nullptr) {
      unsent_output_ += output->standard_output;
      unsent_error_ += output->standard_error;
    }
    std::string lines = TakeText("stdout", unsent_output_, output != nullptr);
    lines += TakeText("stderr", unsent_error_, output != nullptr);
    if (const auto* reply = event ? std::get_if<Answer<Reply>>(&*event) : nullptr)
      lines += Finish(*reply);
    if (lines.empty() && absl::Now() > last_sent_ + kCellKeepalive) lines = Line("keepalive");
    if (!lines.empty()) last_sent_ = absl::Now();
    co_return lines;
  }

  bool is_whole() const { return is_whole_; }

 private:
  static Task<> Interrupt(Sandbox sandbox, std::string job_id) {
    std::ignore = co_await sandbox.sessions().ControlCommand(
        sandbox.access(), std::move(job_id), SignalControl(), Object{{"signal", "SIGINT"}});
  }

  // One `print` may write in several pieces, which users expect together.
  static std::string TakeText(std::string_view stream, std::string& unsent, bool whole_lines) {
    const size_t length = whole_lines ? unsent.rfind('\n') + 1 : unsent.size();
    std::string line = TextLine(stream, std::string_view(unsent).substr(0, length));
    unsent.erase(0, length);
    return line;
  }

  // If the sandbox has gone the stream breaks off, whereupon the SDKs ask after it and say so.
  std::string Finish(const Answer<Reply>& reply) {
    ended_ = true;
    if (!reply) {
      is_whole_ = !IsNotRunning(reply.error());
      return is_whole_ ? ErrorLine("SandboxError", reply.error().detail()) : "";
    }
    const Value result = json::Parse(reply->result).value_or(nullptr);
    is_whole_ = result["sessionLost"] != true;
    return is_whole_ ? LastLines(result) : "";
  }

  const Sandbox sandbox_;
  const std::string job_id_;
  const std::shared_ptr<Feed> feed_;
  std::string unsent_output_;
  std::string unsent_error_;
  absl::Time last_sent_ = absl::Now();
  bool ended_ = false;
  bool is_whole_ = false;
};

}  // namespace

http::Response StreamCell(Sandbox sandbox, std::string job_id, std::shared_ptr<Feed> feed) {
  const auto stream =
      std::make_shared<CellStream>(std::move(sandbox), std::move(job_id), std::move(feed));
  http::Response response = http::TextResponse("", "application/x-ndjson");
  response.headers.emplace_back("X-Accel-Buffering", "no");
  response.next_piece = std::bind_front(&CellStream::NextPiece, stream);
  response.is_whole = std::bind_front(&CellStream::is_whole, stream);
  return response;
}

}  // namespace tollbox::gateway::e2b
