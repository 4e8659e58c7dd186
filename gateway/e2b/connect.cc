#include "gateway/e2b/connect.h"

#include <absl/strings/str_cat.h>

#include <boost/endian/conversion.hpp>

#include "gateway/e2b/refusals.h"
#include "gateway/request/qualify.h"
#include "libs/json/json.h"

namespace tollbox::gateway::e2b {
namespace {

constexpr size_t kEnvelopeBytes = 5;
constexpr char kEndFlag = 2;
// Sooner than the SDKs ask, and than proxies close a quiet stream.
constexpr absl::Duration kKeepaliveInterval = absl::Seconds(15);

std::string Enveloped(char flags, const json::Value& message) {
  const std::string text = json::Write(message);
  std::string envelope(kEnvelopeBytes, flags);
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&envelope[1]),
                               static_cast<uint32_t>(text.size()));
  return envelope + text;
}

}  // namespace

Task<Answer<json::Value>> MessageReader::Next() {
  Answer<bool> whole = co_await Fill(kEnvelopeBytes);
  CO_RETURN_IF_REFUSED(whole);
  if (unread_.empty()) co_return json::Value();
  if (!*whole || unread_[0] != 0)
    co_return Invalid("Send a stream of the Connect protocol, in JSON and not compressed.");
  const size_t length =
      boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&unread_[1]));
  if (length > max_message_bytes_)
    co_return Invalid(absl::StrCat("A message must be at most ", max_message_bytes_, " bytes."));
  whole = co_await Fill(kEnvelopeBytes + length);
  CO_RETURN_IF_REFUSED(whole);
  if (!*whole) co_return Invalid("The body ends in the middle of a message.");
  Answer<json::Value> message =
      ParseRequest(std::string_view(unread_).substr(kEnvelopeBytes, length), "A message");
  unread_.erase(0, kEnvelopeBytes + length);
  co_return message;
}

Task<Answer<bool>> MessageReader::Fill(size_t bytes) {
  while (unread_.size() < bytes && rest_) {
    Answer<std::string> piece = co_await rest_();
    CO_RETURN_IF_REFUSED(piece);
    if (piece->empty()) rest_ = nullptr;
    unread_ += *piece;
  }
  co_return unread_.size() >= bytes;
}

std::string EncodeMessage(const json::Value& message) { return Enveloped(0, message); }

std::string EncodeEnd(const Answer<>& ending) {
  return Enveloped(kEndFlag,
                   ending ? json::Object() : json::Object{{"error", ConnectError(ending.error())}});
}

http::Response StreamResponse(std::string body) {
  return http::TextResponse(std::move(body), "application/connect+json");
}

http::Response StreamRefusal(const Problem& problem) {
  return StreamResponse(EncodeEnd(std::unexpected(problem)));
}

http::Response LiveStream::Respond(const std::shared_ptr<LiveStream>& stream) {
  http::Response response = StreamResponse();
  response.headers.emplace_back("X-Accel-Buffering", "no");
  response.next_piece = std::bind_front(&LiveStream::NextPiece, stream);
  response.is_whole = [stream] { return stream->has_end_; };
  return response;
}

Task<std::optional<std::string>> LiveStream::NextPiece() {
  if (!first_.empty()) co_return std::exchange(first_, "");
  if (has_end_ || hung_up_.IsSet()) co_return std::nullopt;
  Answer<std::string> messages = co_await NextMessages();
  if (!messages) {
    // When a connection breaks, the SDKs ask after the sandbox, and then tell what became of it.
    if (IsNotRunning(messages.error())) co_return std::nullopt;
    End(std::unexpected(messages.error()));
  }
  std::string piece = std::move(messages).value_or("");
  has_end_ = ending_.has_value();
  if (has_end_) piece += EncodeEnd(*ending_);
  if (piece.empty() && absl::Now() > last_sent_ + kKeepaliveInterval) piece = keepalive_;
  if (!piece.empty()) last_sent_ = absl::Now();
  co_return piece;
}

}  // namespace tollbox::gateway::e2b
