#include "gateway/overload/doorman.h"

#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"

namespace tollbox::gateway {
namespace {

constexpr int kShares = 4;
constexpr int64_t kMaxArrivingBytes = 64 << 20;

}  // namespace

Doorman::Doorman(OverloadLimits limits, telemetry::Registry& metrics, Clock clock)
    : limits_(std::move(limits)),
      clock_(std::move(clock)),
      shed_(metrics, "tollbox_gateway_shed_total", "Requests and connections turned away.",
            "reason",
            {"calls", "memory", "connections", "client_connections", "free_requests", "free_jobs",
             "failed_payments"}),
      calls_gauge_(metrics.GetGauge("tollbox_gateway_calls_in_flight", "Requests being answered.")),
      bytes_gauge_(
          metrics.GetGauge("tollbox_gateway_bytes_in_flight", "Memory set aside for requests.")),
      reply_pools_(limits_.max_memory_bytes, metrics, shed_[Shed::kMemory]),
      arriving_(kMaxArrivingBytes,
                metrics.GetGauge("tollbox_gateway_grpc_arriving_bytes",
                                 "Memory set aside for gRPC requests that are not whole yet."),
                reply_pools_.resumer),
      requests_(limits_.free_requests_per_minute, absl::Minutes(1)),
      log_lines_(6000, absl::Hours(1)),
      free_jobs_(limits_.free_jobs_per_hour, absl::Hours(1)),
      all_free_jobs_(5 * limits_.free_jobs_per_hour, absl::Hours(1)),
      failures_(limits_.failed_payments_per_minute, absl::Minutes(1)),
      all_failures_(5 * limits_.failed_payments_per_minute, absl::Minutes(1)) {}

Answer<> Doorman::Admit(Origin& origin, size_t body_bytes) {
  if (limits_.trusted_proxies.empty() && !FindHeader(origin.headers, "x-forwarded-for").empty()) {
    std::call_once(warned_of_proxy_, [&] {
      log::Warning(
          "a request came with X-Forwarded-For; if this is your proxy, list it in "
          "gateway.trusted_proxies, or all its clients count as one",
          {{"address", origin.address}});
    });
  }
  origin.address = FindClient(origin.address, origin.headers, limits_.trusted_proxies);
  if (draining_ && origin.path == "/readyz") {
    return Refuse(503, "unavailable", "This gateway is stopping. Use another.");
  }
  const auto ticket = std::make_shared<Ticket>(*this, origin);

  const absl::Time now = clock_();
  const std::scoped_lock lock(mutex_);
  ticket->trusted_ = known_keys_.Has(ticket->key_digest_, now);
  // It costs nothing to answer, and a refusal could get the process killed.
  ticket->counted_ = !ticket->trusted_ && origin.path != "/healthz";
  const absl::Duration wait = requests_.Wait(ticket->client_, now);
  if (ticket->counted_ && wait > absl::ZeroDuration()) {
    return Turn(Shed::kFreeRequests, 429,
                absl::StrCat("Your address may send ", limits_.free_requests_per_minute,
                             " requests a minute that pay for nothing. Slow down."),
                wait);
  }
  const Load wanted{.calls = 1, .bytes = static_cast<int64_t>(body_bytes)};
  if (Answer<> room = CheckRoom(*ticket, wanted); !room) return room;

  if (ticket->counted_) requests_.Spend(ticket->client_, 1, now);
  ticket->took_log_line_ = !ticket->trusted_ && log_lines_.Wait("", now) == absl::ZeroDuration();
  if (ticket->took_log_line_) log_lines_.Spend("", 1, now);
  origin.ticket = ticket;
  origin.reply_memory = std::make_shared<ReplyMemory>(reply_pools_, ticket->client_);
  return {};
}

Answer<> Doorman::CheckRoom(const Ticket& ticket, Load more) const {
  // A busy gateway is not a broken one.
  if (ticket.is_probe_) return {};
  const auto check = [&](Load all, int shares, std::string_view detail) -> Answer<> {
    if (more.calls > 0 && all.calls >= limits_.max_calls / shares) {
      return Turn(Shed::kCalls, 503, detail);
    }
    const int64_t held = ticket.load_.bytes;
    if (FitsWithin(limits_.max_memory_bytes / shares, all.bytes - held, held + more.bytes))
      return {};
    return Turn(Shed::kMemory, 503, detail);
  };
  if (const auto own = load_of_.find(ticket.client_); own != load_of_.end() && !ticket.trusted_) {
    Answer<> share = check(own->second, kShares,
                           "Your address has too much under way. Let some of it finish, and send "
                           "this request again.");
    if (!share) return share;
  }
  return check(load_, 1, "The gateway is full. Send this request again shortly.");
}

void Doorman::AddLoad(Ticket& ticket, Load more) {
  Load& client = load_of_[ticket.client_];
  for (Load* load : {&ticket.load_, &client, &load_}) {
    load->calls += more.calls;
    load->bytes += more.bytes;
  }
  if (client.calls == 0 && client.bytes == 0) load_of_.erase(ticket.client_);
  calls_gauge_.Set(static_cast<double>(load_.calls));
  bytes_gauge_.Set(static_cast<double>(load_.bytes));
}

std::unexpected<Problem> Doorman::Turn(Shed reason, int status, std::string_view detail,
                                       absl::Duration wait) const {
  Count(reason);
  return std::unexpected(
      MakeProblem(status, status == 429 ? "rate_limited" : "overloaded", detail, wait));
}

}  // namespace tollbox::gateway
