// What a hostile sandbox could say to the executor. How the stream is cut must not matter.

#include <absl/log/absl_check.h>

#include "executor-svc/guest/protocol.h"
#include "fuzz/target.h"

namespace tollbox::fuzz {
namespace {

namespace guest = executor::guest;

std::pair<std::vector<guest::Frame>, bool> Decode(std::string_view stream, size_t piece_bytes) {
  guest::Decoder decoder;
  std::vector<guest::Frame> frames;
  for (size_t at = 0; at < stream.size(); at += piece_bytes) {
    decoder.Feed(stream.substr(at, piece_bytes));
    while (std::optional<guest::Frame> frame = decoder.Next()) frames.push_back(*std::move(frame));
  }
  return {std::move(frames), decoder.broken()};
}

template <typename Message>
void CheckRoundTrip(std::string_view payload) {
  const std::optional<Message> message = Message::Decode(payload);
  if (message) ABSL_CHECK(Message::Decode(message->Encode()) == message);
}

}  // namespace

void Try(std::string_view input) {
  const auto whole = Decode(input, input.size());
  ABSL_CHECK(Decode(input, 1 + input.size() % 13) == whole);

  std::string encoded;
  std::vector<std::string_view> payloads = {input};
  for (const guest::Frame& frame : whole.first) {
    encoded += guest::Encode(frame);
    payloads.push_back(frame.payload);
  }
  ABSL_CHECK(input.starts_with(encoded));
  for (const std::string_view payload : payloads) {
    CheckRoundTrip<guest::Start>(payload);
    CheckRoundTrip<guest::FileRequest>(payload);
    CheckRoundTrip<guest::Exited>(payload);
    CheckRoundTrip<guest::Listing>(payload);
  }
}

}  // namespace tollbox::fuzz
