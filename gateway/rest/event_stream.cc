#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "gateway/overload/reply_memory.h"
#include "gateway/rest/job_exchange.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::gateway::rest {
namespace {

// Keeps proxies from closing a quiet stream.
constexpr absl::Duration kHeartbeat = absl::Seconds(15);

// REQUIRES: `data` is one line.
std::string Event(std::string_view name, std::string_view data) {
  return absl::StrCat("event: ", name, "\ndata: ", data, "\n\n");
}

// Takes an event's worth from the front of `unsent`. Escapes can make it six times as long.
std::string TakeTextEvent(std::string_view name, std::string_view& unsent) {
  constexpr size_t kMaxTextBytes = 32 << 10;
  const std::string_view piece = unsent.size() > kMaxTextBytes
                                     ? text::DropCutCharacter(unsent.substr(0, kMaxTextBytes))
                                     : unsent;
  unsent.remove_prefix(piece.size());
  return Event(name, json::Write(json::Object{{"text", piece}}));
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
    if (!unsent_output_.empty()) co_return TakeTextEvent("stdout", unsent_output_);
    if (!unsent_error_.empty()) co_return TakeTextEvent("stderr", unsent_error_);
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
  std::string Write(Feed::Output output) {
    output_ = std::move(output);
    unsent_output_ = output_.standard_output;
    unsent_error_ = output_.standard_error;
    return "";
  }
  std::string Write(Answer<Reply> answer) {
    answer_ = std::move(answer);
    if (*answer_) {
      std::string event = Event("result", ReplyText(request_, **answer_));
      std::string().swap((*answer_)->result);
      const Answer<> kept = ReplyMemoryOf(request_.origin).Keep(event.size());
      if (kept) return event;
      answer_ = Answer<Reply>(std::unexpected(kept.error()));
    }
    return Event("error", http::ProblemResponse(answer_->error()).body);
  }

  const Request request_;
  const std::shared_ptr<Feed> feed_;
  std::optional<Feed::Event> first_;
  Feed::Output output_;
  std::string_view unsent_output_;
  std::string_view unsent_error_;
  std::optional<Answer<Reply>> answer_;
};

class FollowStream {
 public:
  explicit FollowStream(Sessions::Follower follower) : follower_(std::move(follower)) {}

  Task<std::optional<std::string>> NextPiece() {
    if (ended_) co_return std::nullopt;
    Answer<json::Value> view = co_await follower_();
    ended_ = !view || (*view)["running"] == false;
    if (!view) co_return Event("error", http::ProblemResponse(view.error()).body);
    std::string events;
    for (const std::string stream : {"stdout", "stderr"}) {
      if ((*view)[stream].Text().empty()) continue;
      events += Event(stream, json::Write(json::Object{{"text", (*view)[stream]},
                                                       {"offset", (*view)[stream + "Offset"]},
                                                       {"truncated", (*view)["truncated"]}}));
      view->Set(stream, "");
    }
    if (ended_) events += Event("result", json::Write(*view));
    // Only a write shows that the client has gone.
    co_return events.empty() ? ":\n\n" : events;
  }

 private:
  const Sessions::Follower follower_;
  bool ended_ = false;
};

http::Response EventResponse() {
  http::Response response = http::TextResponse("", "text/event-stream");
  response.headers.emplace_back("X-Accel-Buffering", "no");
  return response;
}

}  // namespace

bool WantsEvents(const Origin& origin) {
  return absl::StrContainsIgnoreCase(FindHeader(origin.headers, "accept"), "text/event-stream");
}

http::Response FollowEvents(Sessions::Follower follower) {
  http::Response response = EventResponse();
  response.next_piece = std::bind_front(&FollowStream::NextPiece,
                                        std::make_shared<FollowStream>(std::move(follower)));
  return response;
}

Task<Answer<http::Response>> StreamEvents(Request request, std::shared_ptr<Feed> feed) {
  Feed::Event first = *co_await feed->Next(absl::InfiniteDuration());
  http::Response response = EventResponse();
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
