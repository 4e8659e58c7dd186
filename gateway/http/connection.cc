#include "gateway/http/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <boost/beast/http/status.hpp>

#include "common/telemetry/log.h"
#include "common/telemetry/trace.h"
#include "gateway/http/body.h"
#include "gateway/http/counters.h"
#include "gateway/http/framing.h"
#include "gateway/http/reframe.h"
#include "gateway/http/relay.h"
#include "gateway/http/socket.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/request/credentials.h"

namespace tollbox::gateway::http {
namespace {

// A body up to this size is copied, so that it leaves in one packet with its head.
constexpr size_t kSmallBodyBytes = 16 << 10;
constexpr size_t kStreamedPieceBytes = 256 << 10;

std::string Head(const Response& response, std::string_view request_id, bool keep_alive) {
  const auto status = static_cast<boost::beast::http::status>(response.status);
  std::string head = absl::StrCat("HTTP/1.1 ", response.status, " ",
                                  std::string_view(boost::beast::http::obsolete_reason(status)),
                                  "\r\nX-Request-Id: ", request_id,
                                  "\r\nConnection: ", keep_alive ? "keep-alive" : "close",
                                  "\r\nX-Content-Type-Options: nosniff\r\n", kCorsHeaders);
  if (FindHeader(response.headers, "Cache-Control").empty()) head += "Cache-Control: no-store\r\n";
  for (const auto& [name, value] : response.headers) {
    if (std::ranges::any_of(value, absl::ascii_iscntrl)) continue;
    absl::StrAppend(&head, name, ": ", value, "\r\n");
  }
  if (response.next_piece && !response.streamed_bytes) {
    return head + "Transfer-Encoding: chunked\r\n\r\n";
  }
  if (status == boost::beast::http::status::no_content) return head + "\r\n";
  return absl::StrCat(
      head, "Content-Length: ", response.streamed_bytes.value_or(response.body.size()), "\r\n\r\n");
}

// One request and its reply.
class Exchange {
 public:
  Exchange(ServerState& state, Framing& framing, const std::string& peer)
      : server_(state), framing_(framing), origin_{.address = peer} {}

  // Returns whether the connection is fit for another.
  Task<bool> Run(Answer<Framing::Head> head) {
    const bool head_only = head && head->method == "HEAD";
    Request request;
    const Answer<const Route*> route = Admit(std::move(head), request);
    co_await SetTrace(trace_);
    Answer<Response> answer =
        route ? co_await Handle(**route, std::move(request)) : std::unexpected(route.error());
    if (Answer<> kept = ReplyMemoryOf(origin_).Keep(answer ? answer->body.size() : 0); !kept) {
      answer = std::unexpected(kept.error());
    }
    Response response = answer ? *std::move(answer) : write_refusal_(answer.error());

    const bool keep_alive =
        framing_.MayContinue() && !server_.stopping && !server_.admission.draining();
    const std::string top = Head(response, origin_.request_id, keep_alive);
    const bool written = co_await (head_only ? framing_.Write(top) : Send(top, response));
    if (written && !origin_.hung_up.IsSet() && response.on_delivered) response.on_delivered();
    Record(response.status);

    response = {};
    origin_ = {};
    if (written && !framing_.IsRead()) co_await framing_.Linger();
    co_return written&& keep_alive;
  }

 private:
  Answer<const Route*> Admit(Answer<Framing::Head> head, Request& request) {
    request.origin = origin_;
    if (head) request.origin.headers = std::move(head->headers);
    request.origin.request_id = ChooseRequestId(request.origin.headers);
    const Answer<const Route*> route =
        head ? server_.router.Match(head->method, head->target, request)
             : std::unexpected(head.error());
    if (route) route_name_ = (*route)->path;
    if (route && (*route)->refusal) write_refusal_ = (*route)->refusal;
    // A body that is too large for its route is told so, however full we are.
    const bool fits = route && head->body_bytes <= (*route)->max_body_bytes;
    if (fits) request.body_bytes = head->body_bytes;
    const Answer<> admitted = server_.admission.Admit(
        request.origin, fits && !(*route)->streams_body ? head->body_bytes : 0);
    origin_.request_id = request.origin.request_id;
    origin_.address = request.origin.address;
    origin_.ticket = request.origin.ticket;
    origin_.reply_memory = request.origin.reply_memory;
    if (!admitted) return std::unexpected(admitted.error());

    // Every service logs a line about a sampled trace.
    if (origin_.ticket->MayLog()) {
      trace_ = telemetry::CleanTraceparent(FindHeader(request.origin.headers, "traceparent"));
    }
    if (!route) request = {};
    return route;
  }

  Task<Answer<Response>> Handle(const Route& route, Request request) {
    Answer<bool> compressed = ReadBodyHeaders(route.method, request.origin.headers);
    CO_RETURN_IF_REFUSED(compressed);
    if (*compressed) inflater_.emplace(route.max_body_bytes);
    CO_RETURN_IF_REFUSED(co_await framing_.ExpectBody(route.max_body_bytes));
    const size_t piece_bytes = route.body_is_live ? 1 : kStreamedPieceBytes;
    Answer<std::string> body =
        co_await ReadContent(route.streams_body ? piece_bytes : SIZE_MAX, origin_.ticket.get());
    CO_RETURN_IF_REFUSED(body);
    request.body = *std::move(body);
    if (!route.streams_body) {
      CO_RETURN_IF_REFUSED(CheckJsonBody(request.origin.headers, request.body));
    }
    // What is POSTed is parsed. Anything else is only copied on its way.
    CO_RETURN_IF_REFUSED(origin_.ticket->Begin(route.method == "POST" ? ParsedSize(request.body)
                                                                      : 2 * request.body.size()));
    if (HasAllContent()) {
      request.body_bytes = request.body.size();
      co_return co_await WatchingClient(route.handler(std::move(request)));
    }
    if (request.body_bytes == 0 || inflater_) request.body_bytes = route.max_body_bytes;
    request.rest_of_body = std::bind_front(&Exchange::ReadPiece, this, route.body_is_live);
    Answer<Response> response = co_await route.handler(std::move(request));
    co_await ReturnTo{server_.io};
    co_return response;
  }

  Task<Answer<std::string>> ReadPiece(bool is_live) {
    co_await ReturnTo{server_.io};
    if (is_live && !inflater_) co_return co_await framing_.ReadLiveBody();
    co_return co_await ReadContent(kStreamedPieceBytes, nullptr);
  }

  // As Framing::ReadBody, with any compression undone.
  Task<Answer<std::string>> ReadContent(size_t enough, Ticket* ticket) {
    if (!inflater_) co_return co_await framing_.ReadBody(enough, ticket);
    std::string content;
    while (content.size() < enough && !HasAllContent()) {
      if (inflater_->NeedsInput()) {
        Answer<std::string> compressed = co_await framing_.ReadBody(kStreamedPieceBytes, ticket);
        CO_RETURN_IF_REFUSED(compressed);
        inflater_->Feed(*std::move(compressed), framing_.IsRead());
      }
      Answer<std::string> piece = inflater_->Next();
      CO_RETURN_IF_REFUSED(piece);
      CO_RETURN_IF_REFUSED(ticket != nullptr ? ticket->Receive(piece->size()) : Answer<>());
      content += *piece;
    }
    co_return content;
  }

  bool HasAllContent() const { return inflater_ ? inflater_->IsDone() : framing_.IsRead(); }

  // Notices a hang-up while the work goes on, so that the client's retry finds its result owed.
  template <typename T>
  Task<T> WatchingClient(Task<T> work) {
    framing_.WatchForHangUp(origin_.hung_up);
    T result = co_await std::move(work);
    co_await ReturnTo{server_.io};
    framing_.WatchForHangUp(std::nullopt);
    co_return result;
  }

  Task<bool> Send(const std::string& head, const Response& response) {
    if (!response.next_piece) {
      if (response.body.size() <= kSmallBodyBytes)
        co_return co_await framing_.Write(head + response.body);
      co_return co_await framing_.Write(head) && co_await framing_.Write(response.body);
    }
    size_t sent = 0;
    for (bool open = co_await framing_.Write(head); open;) {
      std::optional<std::string> piece = co_await WatchingClient(response.next_piece());
      if (!piece && response.streamed_bytes) co_return sent == *response.streamed_bytes;
      if (!piece && response.is_whole && !response.is_whole()) co_return false;
      if (!piece) co_return co_await framing_.Write("0\r\n\r\n");
      if (piece->empty()) continue;
      sent += piece->size();
      if (!response.streamed_bytes) piece = AsChunk(*piece, /*last=*/false);
      open = co_await framing_.Write(*piece);
    }
    co_return false;
  }

  void Record(int status) const {
    RequestCounter(server_.metrics, route_name_, status).Increment();
    if (!origin_.ticket || !origin_.ticket->MayLog()) return;
    log::Info("request", {{"request_id", origin_.request_id},
                          {"trace_id", telemetry::TraceId(trace_)},
                          {"route", route_name_},
                          {"status", status},
                          {"client", origin_.address},
                          {"ms", absl::ToInt64Milliseconds(absl::Now() - origin_.arrived)}});
  }

  ServerState& server_;
  Framing& framing_;
  // All but its headers, which go to the handler.
  Origin origin_;
  std::string route_name_ = kNoRoute;
  Response (*write_refusal_)(const Problem&) = ProblemResponse;
  std::string trace_;
  std::optional<Inflater> inflater_;
};

// Returns whether the connection is fit for another request.
Task<bool> ServeRequest(ServerState& state, Framing& framing, const std::string& peer) {
  std::optional<Answer<Framing::Head>> head = co_await framing.ReadHead();
  if (!head) co_return false;
  if (const Upstreams* upstreams = *head ? state.router.UpstreamsFor((*head)->headers) : nullptr) {
    co_return co_await RelayRequest(state, framing, *upstreams, **std::move(head), peer);
  }
  co_return co_await Exchange(state, framing, peer).Run(*std::move(head));
}

}  // namespace

Task<> ServeConnection(ServerState& state, std::shared_ptr<ClientSocket> socket, std::string peer) {
  const auto framing = std::make_shared<Framing>(state, socket);
  while (!state.stopping && co_await ServeRequest(state, *framing, peer)) continue;
  socket->Close();
}

}  // namespace tollbox::gateway::http
