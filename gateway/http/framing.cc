#include "gateway/http/framing.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "gateway/http/body.h"
#include "gateway/http/parser.h"
#include "gateway/http/socket.h"

namespace tollbox::gateway::http {
namespace {

namespace beast = boost::beast;

// The most that one TLS record holds, so that a read leaves none of it inside OpenSSL.
constexpr size_t kPieceBytes = 16 << 10;
constexpr size_t kLeastBytesPerSecond = 8 << 10;
// Longer than most proxies keep an idle connection, so that they close it first.
constexpr absl::Duration kIdleTimeout = absl::Seconds(75);
constexpr absl::Duration kLingerTimeout = absl::Seconds(5);

std::unexpected<Problem> Malformed(const Error& error) {
  if (error == beast::http::error::header_limit) {
    return Refuse(ProblemKind::kHeadersTooLarge, "too_large",
                  "The request's headers must be at most 32 KiB in all.");
  }
  return Refuse(ProblemKind::kInvalid, "invalid_request",
                absl::StrCat("The request must be HTTP/1.1: ", error.message(), "."));
}

std::unexpected<Problem> TooSlow() {
  return Refuse(ProblemKind::kTooSlow, "timeout",
                "The request came too slowly. Send it again, at 8 KiB/s or more.");
}

}  // namespace

Framing::Framing(ServerState& state, std::shared_ptr<ClientSocket> socket)
    : server_(state), socket_(std::move(socket)) {}
Framing::~Framing() = default;

Task<std::optional<Answer<Framing::Head>>> Framing::ReadHead() {
  const absl::Duration timeout = server_.admission.limits().client_timeout;
  const absl::Time idle_until = absl::Now() + (parser_ ? kIdleTimeout : timeout);
  parser_ = std::make_unique<MessageParser<true>>();
  if (unparsed_.empty() && !co_await Fill(idle_until, /*idle=*/true)) co_return std::nullopt;

  for (const absl::Time deadline = absl::Now() + timeout;;) {
    if (const Error error = parser_->Take(unparsed_)) co_return Malformed(error);
    if (parser_->is_header_done()) break;
    if (co_await Fill(deadline)) continue;
    if (socket_->timed_out()) co_return TooSlow();
    co_return std::nullopt;
  }
  const auto& message = parser_->get();
  Head head{.method = message.method_string(),
            .target = message.target(),
            .body_bytes = parser_->content_length().value_or(0),
            .takes_chunks = message.version() >= 11};
  for (const auto& field : message) {
    head.headers.emplace_back(absl::AsciiStrToLower(field.name_string()), field.value());
  }
  co_return head;
}

Task<Answer<>> Framing::ExpectBody(size_t limit) {
  if (parser_->is_done()) co_return {};
  if (parser_->content_length().value_or(0) > limit) co_return BodyTooLarge(limit);
  body_limit_ = limit;
  parser_->body_limit(limit);
  parser_->eager(true);
  if (absl::EqualsIgnoreCase(parser_->get()[beast::http::field::expect], "100-continue")) {
    co_await Write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  co_return {};
}

Task<Answer<std::string>> Framing::ReadBody(size_t enough, Ticket* ticket) {
  if (parser_->is_done()) co_return "";
  std::string& body = parser_->get().body();
  body.reserve(std::min<uint64_t>(enough, parser_->content_length().value_or(0)));
  for (const absl::Time start = absl::Now();;) {
    const size_t before = body.size();
    const Error error = parser_->Take(unparsed_);
    if (error == beast::http::error::body_limit) co_return BodyTooLarge(body_limit_);
    if (error) co_return Malformed(error);
    CO_RETURN_IF_REFUSED(ticket != nullptr ? ticket->Receive(body.size() - before) : Answer<>());
    if (parser_->is_done() || body.size() >= enough) co_return std::exchange(body, {});
    if (!co_await Fill(StallDeadline(start, body.size()))) {
      co_return socket_->timed_out() ? TooSlow() : Malformed(beast::http::error::partial_message);
    }
  }
}

Task<Answer<std::string>> Framing::ReadLiveBody() {
  constexpr absl::Duration kLongestSilence = absl::Minutes(2);
  // What ends the last chunk comes with it, and is no sign of another.
  const bool is_silent =
      !parser_->is_done() && unparsed_.find_first_not_of("\r\n") == std::string::npos;
  if (is_silent && !co_await Fill(absl::Now() + kLongestSilence, /*idle=*/true))
    co_return TooSlow();
  co_return co_await ReadBody(1, nullptr);
}

Task<std::string> Framing::ReadRaw() {
  if (!unparsed_.empty()) co_return std::exchange(unparsed_, {});
  std::array<char, kPieceBytes> piece;
  const size_t got = co_await socket_->Read(piece, absl::InfiniteFuture());
  co_return std::string(piece.data(), got);
}

bool Framing::IsRead() const { return parser_->is_done(); }

bool Framing::MayContinue() const { return parser_->is_done() && parser_->keep_alive(); }

Task<bool> Framing::Fill(absl::Time deadline, bool idle) {
  std::array<char, kPieceBytes> piece;
  const auto entry = server_.waiting.insert(server_.waiting.end(), {socket_.get(), idle});
  const size_t got = co_await socket_->Read(piece, deadline);
  server_.waiting.erase(entry);
  unparsed_.append(piece.data(), got);
  co_return got > 0;
}

absl::Time Framing::StallDeadline(absl::Time start, size_t bytes) const {
  return std::min(start + absl::Seconds(bytes / kLeastBytesPerSecond), absl::Now()) +
         server_.admission.limits().client_timeout;
}

void Framing::WatchForHangUp(std::optional<Latch> hung_up) {
  hung_up_ = std::move(hung_up);
  if (!hung_up_ || std::exchange(watching_, true)) return;
  socket_->OnceReadable([weak = weak_from_this()] {
    if (const std::shared_ptr<Framing> self = weak.lock()) self->ReadAhead();
  });
}

// Bytes that come early are put by for the next request, or they would hide the end behind them.
void Framing::ReadAhead() {
  watching_ = false;
  if (!hung_up_) return;
  const Latch hung_up = *hung_up_;
  std::array<char, kPieceBytes> piece;
  const std::optional<size_t> got = socket_->TryRead(piece);
  unparsed_.append(piece.data(), got.value_or(0));
  // A client that sends more than we have room for counts as gone too: its result stays owed.
  if (got == 0 || unparsed_.size() > kMaxUnparsedBytes) return hung_up.Set();
  WatchForHangUp(hung_up);
}

Task<bool> Framing::Write(std::string_view bytes) {
  const absl::Time start = absl::Now();
  for (size_t done = 0; done < bytes.size();) {
    const size_t sent = co_await socket_->Write(bytes.substr(done), StallDeadline(start, done));
    if (sent == 0) co_return false;
    done += sent;
  }
  co_return true;
}

Task<> Framing::Linger() {
  // What was read of a refused body is no longer accounted for.
  parser_.reset();
  socket_->EndWriting();
  const absl::Time deadline = absl::Now() + kLingerTimeout;
  while (absl::Now() < deadline && co_await Fill(deadline, /*idle=*/true)) unparsed_.clear();
}

}  // namespace tollbox::gateway::http
