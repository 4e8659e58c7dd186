#include "gateway/http/reframe.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <array>
#include <set>

#include "gateway/http/parser.h"
#include "gateway/http/upstream.h"

namespace tollbox::gateway::http {
namespace {

constexpr std::string_view kWebSocketHeaders = "Connection: Upgrade\r\nUpgrade: websocket\r\n";

// What the headers called `name` list, in lower case.
std::set<std::string> TokensOf(const Headers& headers, std::string_view name) {
  std::set<std::string> tokens;
  for (const auto& [each, value] : headers) {
    if (each != name) continue;
    for (const std::string_view token : absl::StrSplit(value, ',')) {
      tokens.insert(absl::AsciiStrToLower(absl::StripAsciiWhitespace(token)));
    }
  }
  return tokens;
}

bool IsForOneHop(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"alt-svc", "connection", "content-length", "expect", "keep-alive", "proxy-authenticate",
       "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
       "x-forwarded-for"});
  // An nginx in front of us would obey this one, and fetch whatever it names.
  return std::ranges::contains(kNames, name) || name == "x-accel-redirect";
}

std::string EndToEndHeaders(const Headers& headers) {
  const std::set<std::string> for_this_hop = TokensOf(headers, "connection");
  std::string lines;
  for (const auto& [name, value] : headers) {
    if (IsForOneHop(name) || for_this_hop.contains(name)) continue;
    absl::StrAppend(&lines, name, ": ", value, "\r\n");
  }
  return lines;
}

std::unexpected<Problem> NotHttp(std::string_view why) {
  return PortUnreachable(
      absl::StrCat("The server on that port in the session did not answer in HTTP: ", why, "."));
}

}  // namespace

bool AsksForWebSocket(const Headers& headers) {
  return TokensOf(headers, "connection").contains("upgrade") &&
         TokensOf(headers, "upgrade").contains("websocket");
}

std::string RelayedHead(std::string_view method, std::string_view target, const Origin& origin,
                        std::optional<size_t> body_bytes, bool websocket) {
  std::string head =
      absl::StrCat(method, " ", target, " HTTP/1.1\r\n", EndToEndHeaders(origin.headers),
                   "X-Forwarded-For: ", origin.address, "\r\n",
                   websocket ? kWebSocketHeaders : "Connection: close\r\n");
  if (!body_bytes) {
    head += "Transfer-Encoding: chunked\r\n";
  } else if (*body_bytes > 0 || !TokensOf(origin.headers, "content-length").empty()) {
    absl::StrAppend(&head, "Content-Length: ", *body_bytes, "\r\n");
  }
  return head + "\r\n";
}

std::string AsChunk(std::string_view piece, bool last) {
  const std::string_view end = last ? "0\r\n\r\n" : "";
  if (piece.empty()) return std::string(end);
  return absl::StrCat(absl::Hex(piece.size()), "\r\n", piece, "\r\n", end);
}

ResponseReframer::ResponseReframer(Options options) : options_(options) { StartMessage(); }
ResponseReframer::~ResponseReframer() = default;

void ResponseReframer::StartMessage() {
  parser_ = std::make_unique<MessageParser<false>>();
  parser_->skip(options_.head_only);
}

Answer<std::string> ResponseReframer::Take(std::string_view bytes, bool may_continue) {
  unparsed_ += bytes;
  std::string head;
  if (phase_ == Phase::kHead) {
    if (bytes.empty()) return NotHttp("it closed the connection");
    Answer<std::string> taken = TakeHead(may_continue);
    if (!taken || taken->empty()) return taken;
    head = *std::move(taken);
  }
  if (phase_ == Phase::kTunnel) {
    if (bytes.empty()) phase_ = Phase::kDone;
    return head + std::exchange(unparsed_, {});
  }
  return TakeBody(bytes.empty()).transform([&](const std::string& body) { return head + body; });
}

Answer<std::string> ResponseReframer::TakeHead(bool may_continue) {
  for (;; StartMessage()) {
    if (const auto error = parser_->Take(unparsed_)) return NotHttp(error.message());
    if (!parser_->is_header_done()) return "";
    const unsigned status = parser_->get().result_int();
    if (status < 100 || status > 599) return NotHttp("bad status");
    if (status == 101 && !options_.websocket) return NotHttp("it changed protocols unasked");
    // Any other below 200 only says that the answer is coming.
    if (status >= 200 || status == 101) return WriteHead(may_continue);
  }
}

std::string ResponseReframer::WriteHead(bool may_continue) {
  const auto& message = parser_->get();
  const unsigned status = message.result_int();
  Headers headers;
  for (const auto& field : message) {
    headers.emplace_back(absl::AsciiStrToLower(field.name_string()), field.value());
  }
  std::string head = absl::StrCat("HTTP/1.1 ", status, " ", std::string_view(message.reason()),
                                  "\r\n", EndToEndHeaders(headers));
  phase_ = status == 101 ? Phase::kTunnel : Phase::kBody;
  if (tunneling()) return absl::StrCat(head, kWebSocketHeaders, "\r\n");

  const auto length = parser_->content_length();
  const bool is_open_ended = !parser_->is_done() && !length;
  chunked_ = is_open_ended && options_.takes_chunks;
  keeps_alive_ = may_continue && (chunked_ || !is_open_ended);
  if (chunked_) head += "Transfer-Encoding: chunked\r\n";
  if (length && status != 204) absl::StrAppend(&head, "Content-Length: ", *length, "\r\n");
  parser_->eager(true);
  return absl::StrCat(head, "Connection: ", keeps_alive_ ? "keep-alive" : "close", "\r\n\r\n");
}

Answer<std::string> ResponseReframer::TakeBody(bool at_end) {
  boost::system::error_code error;
  if (at_end) {
    parser_->put_eof(error);
  } else if (!parser_->is_done()) {
    error = parser_->Take(unparsed_);
  }
  if (error) return NotHttp(error.message());
  if (parser_->is_done()) phase_ = Phase::kDone;
  std::string piece = std::exchange(parser_->get().body(), {});
  if (chunked_) return AsChunk(piece, done());
  return piece;
}

}  // namespace tollbox::gateway::http
