#include "gateway/rest/event_stream.h"

#include <absl/strings/str_cat.h>

#include "gateway/rest/job_exchange.h"
#include "libs/json/json.h"

namespace tollbox::gateway::rest {
namespace {

// Keeps proxies from closing a quiet stream.
constexpr absl::Duration kHeartbeat = absl::Seconds(15);

// REQUIRES: `data` is one line.
std::string Event(std::string_view name, std::string_view data) {
  return absl::StrCat("event: ", name, "\ndata: ", data, "\n\n");
}

std::string TextEvent(std::string_view name, const std::string& text) {
  return text.empty() ? "" : Event(name, json::Write(json::Object{{"text", text}}));
}

class EventStream {
 public:
  EventStream(Request request, std::shared_ptr<Feed> feed, Feed::Event first)
      : request_(std::move(request)), feed_(std::move(feed)), first_(std::move(first)) {}
  EventStream(const EventStream&) = delete;
  // A stream that is dropped early has lost its client, whose retry must find the result owed.
  ~EventStream() {
    if (!answer_) request_.origin.hung_up.Set();
  }

  Task<std::optional<std::string>> NextPiece() {
    if (answer_) co_return std::nullopt;
    std::optional<Feed::Event> event = std::exchange(first_, std::nullopt);
    if (!event) event = co_await feed_->Next(kHeartbeat);
    if (!event) co_return ":\n\n";
    co_return std::visit([this](auto& next) { return this->Write(std::move(next)); }, *event);
  }

  void MarkDelivered() const {
    if (answer_ && *answer_) (*answer_)->MarkDelivered();
  }

 private:
  static std::string Write(const Feed::Started& started) {
    return Event("start", json::Write(json::Object{{"jobId", started.job_id}}));
  }
  static std::string Write(const Feed::Output& output) {
    return TextEvent("stdout", output.standard_output) + TextEvent("stderr", output.standard_error);
  }
  std::string Write(Answer<Reply> answer) {
    answer_ = std::move(answer);
    return *answer_ ? Event("result", ReplyText(request_, **answer_))
                    : Event("error", http::ProblemResponse(answer_->error()).body);
  }

  const Request request_;
  const std::shared_ptr<Feed> feed_;
  std::optional<Feed::Event> first_;
  std::optional<Answer<Reply>> answer_;
};

}  // namespace

Task<Answer<http::Response>> StreamEvents(Request request, std::shared_ptr<Feed> feed) {
  Feed::Event first = *co_await feed->Next(absl::InfiniteDuration());
  http::Response response = http::TextResponse("", "text/event-stream");
  response.headers.emplace_back("X-Accel-Buffering", "no");
  if (const auto* started = std::get_if<Feed::Started>(&first)) {
    response.headers.append_range(started->headers);
  } else if (const auto* answer = std::get_if<Answer<Reply>>(&first)) {
    if (!*answer) co_return std::unexpected(answer->error());
    response.headers.append_range((*answer)->headers);
    if ((*answer)->replayed) response.headers.emplace_back("Idempotency-Replayed", "true");
  }
  const auto stream =
      std::make_shared<EventStream>(std::move(request), std::move(feed), std::move(first));
  response.next_piece = std::bind_front(&EventStream::NextPiece, stream);
  response.on_delivered = std::bind_front(&EventStream::MarkDelivered, stream);
  co_return response;
}

}  // namespace tollbox::gateway::rest
