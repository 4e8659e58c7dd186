#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/http/message.h"

// Streams of the Connect protocol, in JSON. Each message follows a byte of flags and its length in
// four bytes, big-endian. A reply's last message says how the call ended.
namespace tollbox::gateway::e2b {

// Reads a request's messages as they arrive.
class MessageReader {
 public:
  // Takes the request's `body` and `rest_of_body`.
  MessageReader(http::Request& request, size_t max_message_bytes)
      : unread_(std::move(request.body)),
        rest_(std::move(request.rest_of_body)),
        max_message_bytes_(max_message_bytes) {}

  // Gives an object, or null after the last.
  Task<Answer<json::Value>> Next();

 private:
  // False if the body ends first.
  Task<Answer<bool>> Fill(size_t bytes);

  std::string unread_;
  std::function<Task<Answer<std::string>>()> rest_;
  const size_t max_message_bytes_;
};

std::string EncodeMessage(const json::Value& message);
// The last message of a reply.
std::string EncodeEnd(const Answer<>& ending);

// A reply whose body is such messages.
http::Response StreamResponse(std::string body = "");
// A stream is refused in its last message, and not by its status.
http::Response StreamRefusal(const Problem& problem);

// A reply that lasts for as long as something in a sandbox does. It keeps a quiet connection open,
// and stops once its client has left.
class LiveStream {
 public:
  LiveStream(const LiveStream&) = delete;
  virtual ~LiveStream() = default;

  static http::Response Respond(const std::shared_ptr<LiveStream>& stream);

 protected:
  // `first` is sent at once.
  LiveStream(const Origin& origin, const json::Value& first, const json::Value& keepalive)
      : hung_up_(origin.hung_up),
        first_(EncodeMessage(first)),
        keepalive_(EncodeMessage(keepalive)) {}

  // Gives some encoded messages or none, within seconds.
  virtual Task<Answer<std::string>> NextMessages() = 0;
  // Those that NextMessages is about to give are the last.
  void End(Answer<> ending) { ending_ = std::move(ending); }

 private:
  Task<std::optional<std::string>> NextPiece();

  const Latch hung_up_;
  std::string first_;
  const std::string keepalive_;
  absl::Time last_sent_ = absl::Now();
  std::optional<Answer<>> ending_;
  bool has_end_ = false;
};

}  // namespace tollbox::gateway::e2b
