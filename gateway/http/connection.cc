#include "gateway/http/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

#include "common/telemetry/log.h"
#include "gateway/http/asio.h"
#include "gateway/http/cors.h"
#include "gateway/pipeline/credentials.h"

namespace tollbox::gateway::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::ip::tcp;
using Parser = beast::http::request_parser<beast::http::string_body>;

constexpr uint32_t kMaxHeaderBytes = 32 << 10;
// Longer than most proxies keep an idle connection, so that they close it first.
constexpr std::chrono::seconds kHeaderTimeout(75);
constexpr std::chrono::seconds kTransferTimeout(60);
constexpr std::chrono::seconds kLingerTimeout(5);

bool IsProtocolError(const Error& error) {
  return error.category() == make_error_code(beast::http::error::bad_method).category() &&
         error != beast::http::error::end_of_stream && error != beast::http::error::partial_message;
}

std::unexpected<Problem> TooLarge(size_t limit) {
  return Refuse(413, "too_large", absl::StrCat("The body must be at most ", limit, " bytes here."));
}

std::unexpected<Problem> Malformed(const Error& error) {
  if (error == beast::http::error::header_limit) {
    return Refuse(431, "too_large", "The request's headers must be at most 32 KiB in all.");
  }
  return Refuse(400, "invalid_request",
                absl::StrCat("The request must be HTTP/1.1: ", error.message(), "."));
}

std::string Head(const Response& response, std::string_view request_id, bool keep_alive) {
  const auto status = static_cast<beast::http::status>(response.status);
  std::string head = absl::StrCat(
      "HTTP/1.1 ", response.status, " ", std::string_view(beast::http::obsolete_reason(status)),
      "\r\nX-Request-Id: ", request_id, "\r\nConnection: ", keep_alive ? "keep-alive" : "close",
      "\r\nX-Content-Type-Options: nosniff\r\n", kCorsHeaders);
  if (FindHeader(response.headers, "Cache-Control").empty()) head += "Cache-Control: no-store\r\n";
  for (const auto& [name, value] : response.headers) {
    if (std::ranges::any_of(value, absl::ascii_iscntrl)) continue;
    absl::StrAppend(&head, name, ": ", value, "\r\n");
  }
  if (response.next_piece) return head + "Transfer-Encoding: chunked\r\n\r\n";
  return absl::StrCat(head, "Content-Length: ", response.body.size(), "\r\n\r\n");
}

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, tcp::socket socket) : site_(site), stream_(std::move(socket)) {
    Error error;
    address_ = stream_.socket().remote_endpoint(error).address().to_string();
  }

  // Returns whether the connection is fit for another request.
  Task<bool> Exchange() {
    Parser parser;
    const Error error = co_await ReadHeader(parser);
    if (error && !IsProtocolError(error)) co_return false;

    Request request = Describe(parser);
    const Origin origin{.request_id = request.origin.request_id, .hung_up = request.origin.hung_up};
    const Answer<const Route*> route =
        error ? Malformed(error)
              : site_.router.Match(parser.get().method_string(), parser.get().target(), request);
    const Answer<Response> answer = route ? co_await Handle(**route, parser, std::move(request))
                                          : std::unexpected(route.error());
    const Response refusal = answer ? Response() : ProblemResponse(answer.error());
    const Response& response = answer ? *answer : refusal;

    const bool keep_alive = parser.is_done() && parser.keep_alive() && !site_.stopping;
    const bool head_only = !error && parser.get().method() == beast::http::verb::head;
    const bool written = co_await Send(Head(response, origin.request_id, keep_alive),
                                       head_only ? nullptr : &response);
    if (written && !origin.hung_up.IsSet() && response.on_delivered) response.on_delivered();
    Record(origin, route ? (*route)->path : "none", response.status);

    if (written && !parser.is_done()) co_await Linger();
    co_return written&& keep_alive;
  }

  // Also ends the watch for a hang-up, which shares in this object.
  void Close() { stream_.close(); }

 private:
  Task<Error> ReadHeader(Parser& parser) {
    parser.header_limit(kMaxHeaderBytes);
    // The route's own limit is set once the route is known.
    parser.body_limit(UINT64_MAX);
    stream_.expires_after(kHeaderTimeout);
    site_.idle.insert(&stream_.socket());
    const Error error = co_await Completion(
        [&](auto done) { beast::http::async_read_header(stream_, buffer_, parser, done); });
    site_.idle.erase(&stream_.socket());
    co_return error;
  }

  Request Describe(const Parser& parser) const {
    Request request{.origin = {.address = address_}};
    for (const auto& field : parser.get()) {
      request.origin.headers.emplace_back(absl::AsciiStrToLower(field.name_string()),
                                          field.value());
    }
    request.origin.request_id = ChooseRequestId(request.origin.headers);
    return request;
  }

  Task<Answer<>> ReadBody(Parser& parser, size_t limit) {
    if (parser.is_done()) co_return {};
    if (parser.content_length().value_or(0) > limit) co_return TooLarge(limit);
    parser.body_limit(limit);
    if (absl::EqualsIgnoreCase(parser.get()[beast::http::field::expect], "100-continue")) {
      co_await Write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    stream_.expires_after(kTransferTimeout);
    const Error error = co_await Completion(
        [&](auto done) { beast::http::async_read(stream_, buffer_, parser, done); });
    if (error == beast::http::error::body_limit) co_return TooLarge(limit);
    if (error) co_return Malformed(error);
    co_return {};
  }

  Task<Answer<Response>> Handle(const Route& route, Parser& parser, Request request) {
    CO_RETURN_IF_REFUSED(co_await ReadBody(parser, route.max_body_bytes));
    request.body = std::move(parser.get().body());
    hung_up_ = request.origin.hung_up;
    WatchForHangUp();
    Answer<Response> response = co_await route.handler(std::move(request));
    co_await ReturnTo{site_.io};
    hung_up_.reset();
    co_return response;
  }

  // Bytes that come early are put by for the next request, or they would hide the end behind them.
  void WatchForHangUp() {
    if (std::exchange(watching_, true)) return;
    stream_.socket().async_wait(tcp::socket::wait_read, [self = shared_from_this()](Error error) {
      self->watching_ = false;
      if (!error && self->hung_up_) self->ReadAhead();
    });
  }

  void ReadAhead() {
    const auto room = buffer_.prepare(std::min<size_t>(4096, buffer_.max_size() - buffer_.size()));
    const ssize_t got =
        recv(stream_.socket().native_handle(), room.data(), room.size(), MSG_DONTWAIT);
    if (got > 0) buffer_.commit(got);
    if (got > 0 || (got < 0 && errno == EAGAIN)) return WatchForHangUp();
    // A client that sends more than we have room for counts as gone too: its result stays owed.
    Latch(*hung_up_).Set();
  }

  Task<bool> Send(const std::string& head, const Response* response) {
    if (response == nullptr) co_return co_await Write(head);
    if (!response->next_piece) co_return co_await Write(head, response->body);
    for (bool open = co_await Write(head); open;) {
      const std::optional<std::string> piece = co_await response->next_piece();
      co_await ReturnTo{site_.io};
      if (!piece) co_return co_await Write("0\r\n\r\n");
      if (piece->empty()) continue;
      open = co_await Write(absl::StrCat(absl::Hex(piece->size()), "\r\n", *piece, "\r\n"));
    }
    co_return false;
  }

  Task<bool> Write(std::string_view first, std::string_view second = {}) {
    const std::array buffers = {asio::buffer(first), asio::buffer(second)};
    stream_.expires_after(kTransferTimeout);
    co_return !co_await Completion([&](auto done) { asio::async_write(stream_, buffers, done); });
  }

  // Closing with input unread would reset the connection, and the client might lose the refusal.
  Task<> Linger() {
    shutdown(stream_.socket().native_handle(), SHUT_WR);
    stream_.expires_after(kLingerTimeout);
    std::vector<char> unread(64 << 10);
    while (!co_await Completion(
        [&](auto done) { stream_.async_read_some(asio::buffer(unread), done); })) {
    }
  }

  void Record(const Origin& origin, const std::string& route, int status) const {
    site_.metrics
        .GetCounter("tollbox_gateway_http_requests_total", "HTTP requests answered.",
                    {{"route", route}, {"status", std::to_string(status)}})
        .Increment();
    log::Info("request", {{"request_id", origin.request_id},
                          {"route", route},
                          {"status", status},
                          {"client", address_},
                          {"ms", absl::ToInt64Milliseconds(absl::Now() - origin.arrived)}});
  }

  Site& site_;
  beast::tcp_stream stream_;
  beast::flat_buffer buffer_{size_t{2} * kMaxHeaderBytes};
  std::string address_;
  // Present while a handler runs, when nothing else reads from the socket.
  std::optional<Latch> hung_up_;
  bool watching_ = false;
};

}  // namespace

Task<> ServeConnection(Site& site, tcp::socket socket) {
  const auto connection = std::make_shared<Connection>(site, std::move(socket));
  while (!site.stopping && co_await connection->Exchange()) {
  }
  connection->Close();
}

}  // namespace tollbox::gateway::http
