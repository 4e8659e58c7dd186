#include "gateway/http/relay.h"

#include <absl/strings/str_cat.h>

#include <boost/beast/http/status.hpp>

#include "common/async/when.h"
#include "common/telemetry/log.h"
#include "gateway/http/counters.h"
#include "gateway/http/reframe.h"
#include "gateway/request/credentials.h"

namespace tollbox::gateway::http {
namespace {

// With no byte either way. A page's socket for live reloads may be silent for long.
constexpr absl::Duration kRelayIdleTimeout = absl::Hours(1);
// A relay may never end by itself, so a server that stops gives it only this long.
constexpr absl::Duration kRelayStopGrace = absl::Seconds(2);
// For the client to finish sending. Closing with input unread might cost it the response.
constexpr absl::Duration kRelayLinger = absl::Seconds(5);

// Counts a relay while it lives. Relays may have a quarter of the connections, so that the rest are
// kept for the API, and one client a quarter of those.
class RelaySlot {
 public:
  RelaySlot(ServerState& state, std::string_view address)
      : server_(state), entry_(state.relays.insert(ClientNetworkOf(address))) {}
  RelaySlot(const RelaySlot&) = delete;
  ~RelaySlot() { server_.relays.erase(entry_); }

  Answer<> CheckRoom() const {
    const auto all = static_cast<size_t>(server_.admission.limits().max_connections / 4);
    if (server_.relays.count(*entry_) > std::max<size_t>(all / 4, 1)) {
      return Shed(ShedReason::kClientConnections, "Your address");
    }
    if (server_.relays.size() > all) return Shed(ShedReason::kConnections, "The gateway");
    return {};
  }

 private:
  std::unexpected<Problem> Shed(ShedReason reason, std::string_view who) const {
    server_.admission.Count(reason);
    return Refuse(ProblemKind::kUnavailable, "overloaded",
                  absl::StrCat(who, " has too many connections to ports. Try again shortly."));
  }

  ServerState& server_;
  const std::multiset<std::string>::iterator entry_;
};

// It has none of the API's CORS headers, since the origin is a stranger's.
std::string RefusalText(const Problem& problem, std::string_view request_id, bool head_only) {
  const Response response = ProblemResponse(problem);
  const auto status = static_cast<boost::beast::http::status>(response.status);
  std::string text = absl::StrCat("HTTP/1.1 ", response.status, " ",
                                  std::string_view(boost::beast::http::obsolete_reason(status)),
                                  "\r\nX-Request-Id: ", request_id,
                                  "\r\nConnection: close\r\nCache-Control: no-store\r\n");
  for (const auto& [name, value] : response.headers) {
    absl::StrAppend(&text, name, ": ", value, "\r\n");
  }
  return absl::StrCat(text, "Content-Length: ", response.body.size(), "\r\n\r\n",
                      head_only ? "" : response.body);
}

// The upload, the download and a watchdog run side by side. Each touches members in the I/O thread
// only.
class Relay {
 public:
  Relay(ServerState& state, Framing& client, Framing::Head head, std::string peer)
      : server_(state),
        client_(client),
        head_(std::move(head)),
        origin_{.headers = std::move(head_.headers), .address = std::move(peer)},
        websocket_(head_.method == "GET" && client.IsRead() && AsksForWebSocket(origin_.headers)),
        response_({.head_only = head_.method == "HEAD",
                   .websocket = websocket_,
                   .takes_chunks = head_.takes_chunks}) {}

  Task<bool> Run(const Upstreams& upstreams) {
    co_await WhenAll(Transfer(upstreams), Watch());
    co_await ReturnTo{server_.io};
    client_.WatchForHangUp(std::nullopt);
    slot_.reset();
    if (!client_.IsRead()) co_await client_.Linger();
    co_return reusable_;
  }

 private:
  Task<> Transfer(const Upstreams& upstreams) {
    if (const Answer<> connected = co_await Connect(upstreams)) {
      co_await WhenAll(Upload(), Download());
    } else {
      co_await Finish(connected);
    }
    finished_.Set();
  }

  Task<Answer<>> Connect(const Upstreams& upstreams) {
    CO_RETURN_IF_REFUSED(server_.admission.Admit(origin_, 0));
    if (client_.IsRead()) client_.WatchForHangUp(ended_);
    auto upstream = co_await upstreams.Connect(origin_, cancel_.get_token());
    co_await ReturnTo{server_.io};
    CO_RETURN_IF_REFUSED(upstream);
    // Only now, so that requests that find no port take no room from those that do.
    auto slot = std::make_unique<RelaySlot>(server_, origin_.address);
    CO_RETURN_IF_REFUSED(slot->CheckRoom());
    CO_RETURN_IF_REFUSED(co_await client_.ExpectBody(SIZE_MAX));
    upstream_ = *std::move(upstream);
    slot_ = std::move(slot);
    co_return {};
  }

  Task<> Upload() {
    const bool chunked = !client_.IsRead() && head_.body_bytes == 0;
    const std::optional<size_t> length = chunked ? std::nullopt : std::optional(head_.body_bytes);
    co_await Send(RelayedHead(head_.method, head_.target, origin_, length, websocket_),
                  client_.IsRead() && !websocket_);
    while (!client_.IsRead()) {
      Answer<std::string> piece = co_await client_.ReadBody(1, nullptr);
      if (!piece) co_return Fail(piece.error());
      const bool last = client_.IsRead();
      if (last) client_.WatchForHangUp(ended_);
      co_await Send(chunked ? AsChunk(*piece, last) : *std::move(piece), last);
    }
    if (websocket_) co_await UploadTunnel();
  }

  Task<> UploadTunnel() {
    co_await answered_.Wait();
    if (!response_.tunneling()) co_return;
    client_.WatchForHangUp(std::nullopt);
    for (bool last = false; !last;) {
      std::string bytes = co_await client_.ReadRaw();
      last = bytes.empty();
      co_await Send(std::move(bytes), last);
    }
    ended_.Set();
  }

  // Once the exchange has ended, what the client still sends is dropped.
  Task<> Send(std::string bytes, bool last) {
    if (ended_.IsSet()) co_return;
    const Answer<> sent = co_await upstream_->Write(std::move(bytes), last);
    co_await ReturnTo{server_.io};
    last_moved_ = absl::Now();
    if (!sent) Fail(sent.error());
  }

  Task<> Download() {
    co_await Finish(co_await PassResponse());
    answered_.Set();
  }

  Task<Answer<>> PassResponse() {
    while (!response_.done()) {
      const Answer<std::string> bytes = co_await upstream_->Read();
      co_await ReturnTo{server_.io};
      last_moved_ = absl::Now();
      CO_RETURN_IF_REFUSED(bytes);
      const Answer<std::string> reframed = response_.Take(
          *bytes, client_.MayContinue() && !server_.stopping && !server_.admission.draining());
      CO_RETURN_IF_REFUSED(reframed);
      began_ |= !reframed->empty();
      if (!co_await client_.Write(*reframed)) co_return {};
      if (response_.tunneling()) answered_.Set();
    }
    reusable_ = response_.keeps_alive();
    co_return {};
  }

  // A response that fails after it began is cut short, which its framing shows.
  Task<> Finish(Answer<> outcome) {
    if (!outcome) Fail(outcome.error());
    if (!began_) co_await SendRefusal();
    if (!reusable_) client_.EndWriting();
    PortRequestCounter(server_.metrics, /*relayed=*/began_).Increment();
    ended_.Set();
  }

  Task<> SendRefusal() {
    const std::string request_id = ChooseRequestId(origin_.headers);
    // The host is not logged, since it may be a secret.
    if (origin_.ticket && origin_.ticket->MayLog()) {
      log::Info(
          "port request refused",
          {{"request_id", request_id}, {"code", failure_->code()}, {"client", origin_.address}});
    }
    co_await client_.Write(RefusalText(*failure_, request_id, head_.method == "HEAD"));
  }

  // The first failure causes the others, so it is the one to tell.
  void Fail(Problem problem) {
    if (!failure_) failure_ = std::move(problem);
    ended_.Set();
  }

  // Whatever ends the exchange, this makes the upload and the download return.
  Task<> Watch() {
    while (!ended_.IsSet() && !server_.stopping && absl::Now() < last_moved_ + kRelayIdleTimeout) {
      co_await ended_.WaitFor(last_moved_ + kRelayIdleTimeout - absl::Now(),
                              server_.stopped.get_token());
      co_await ReturnTo{server_.io};
    }
    co_await ended_.WaitFor(kRelayStopGrace);
    cancel_.request_stop();
    if (co_await finished_.WaitFor(kRelayLinger)) co_return;
    co_await ReturnTo{server_.io};
    client_.Interrupt();
  }

  ServerState& server_;
  Framing& client_;
  // Its headers have gone to `origin_`.
  Framing::Head head_;
  Origin origin_;
  const bool websocket_;
  ResponseReframer response_;
  std::stop_source cancel_;
  std::unique_ptr<Upstream> upstream_;
  std::unique_ptr<RelaySlot> slot_;

  // The response is a tunnel, or is over.
  Latch answered_;
  // The response is over, something failed, or the client has left.
  Latch ended_;
  // The upload and the download have returned.
  Latch finished_;
  std::optional<Problem> failure_;
  absl::Time last_moved_ = absl::Now();
  // Some of the response has gone to the client.
  bool began_ = false;
  bool reusable_ = false;
};

}  // namespace

Task<bool> RelayRequest(ServerState& state, Framing& framing, const Upstreams& upstreams,
                        Framing::Head head, std::string peer) {
  co_return co_await Relay(state, framing, std::move(head), std::move(peer)).Run(upstreams);
}

}  // namespace tollbox::gateway::http
