#include "gateway/overload/admission.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/telemetry/log.h"

namespace tollbox::gateway {
namespace {

constexpr int64_t kMaxArrivingBytes = 64 << 20;

}  // namespace

absl::Time ExpiryTable::Of(const std::string& name, absl::Time now) const {
  const auto found = deadlines_.find(name);
  return found == deadlines_.end() ? now : std::max(found->second, now);
}

bool ExpiryTable::HasRoomFor(const std::string& name, absl::Time now) {
  if (deadlines_.size() >= capacity_ && now >= next_sweep_) {
    std::erase_if(deadlines_, [&](const auto& entry) { return entry.second <= now; });
    next_sweep_ = now + absl::Seconds(1);
  }
  return deadlines_.size() < capacity_ || deadlines_.contains(name);
}

void ExpiryTable::Set(const std::string& name, absl::Time deadline, absl::Time now) {
  if (HasRoomFor(name, now)) deadlines_[name] = deadline;
}

absl::Duration RateLimiter::Wait(const std::string& name, absl::Time now) {
  const absl::Time repaid =
      repaid_.HasRoomFor(name, now) ? repaid_.Of(name, now) : std::max(others_repaid_, now);
  return std::max(absl::ZeroDuration(), repaid + per_unit_ - period_ - now);
}

void RateLimiter::Spend(const std::string& name, int64_t units, absl::Time now) {
  if (repaid_.HasRoomFor(name, now)) {
    repaid_.Set(name, repaid_.Of(name, now) + units * per_unit_, now);
  } else {
    others_repaid_ = std::max(others_repaid_, now) + units * per_unit_;
  }
}

AdmissionController::AdmissionController(OverloadLimits limits, telemetry::Registry& metrics,
                                         Clock clock)
    : limits_(std::move(limits)),
      clock_(std::move(clock)),
      shed_(metrics, "tollbox_gateway_shed_total", "Requests and connections turned away.",
            "reason",
            {"calls", "memory", "connections", "client_connections", "free_requests", "free_jobs",
             "failed_payments"}),
      calls_gauge_(metrics.GetGauge("tollbox_gateway_calls_in_flight", "Requests being answered.")),
      bytes_gauge_(
          metrics.GetGauge("tollbox_gateway_bytes_in_flight", "Memory set aside for requests.")),
      reply_pools_(limits_.max_memory_bytes, metrics, shed_[ShedReason::kMemory]),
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

Answer<> AdmissionController::Admit(Origin& origin, size_t body_bytes) {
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
    return Refuse(ProblemKind::kUnavailable, "unavailable",
                  "This gateway is stopping. Use another.");
  }
  const auto ticket = std::make_shared<Ticket>(*this, origin);
  return ticket->Admit(origin.path, body_bytes).transform([&] {
    origin.ticket = ticket;
    origin.reply_memory = std::make_shared<ReplyMemory>(reply_pools_, ticket->client_);
  });
}

std::unexpected<Problem> AdmissionController::Shed(ShedReason reason, ProblemKind kind,
                                                   std::string_view detail,
                                                   absl::Duration wait) const {
  Count(reason);
  return std::unexpected(MakeProblem(
      kind, kind == ProblemKind::kRateLimited ? "rate_limited" : "overloaded", detail, wait));
}

OverloadLimits OverloadLimits::Read(const config::Section& gateway) {
  OverloadLimits limits;
  for (const std::string& text : gateway.List("trusted_proxies")) {
    if (const std::optional<AddressRange> network = AddressRange::Parse(text)) {
      limits.trusted_proxies.push_back(*network);
    } else {
      gateway.Reject("trusted_proxies", "must be addresses or ranges, such as 10.0.0.0/8");
    }
  }
  const config::Section section = gateway.Child("overload");
  const auto read = [&](std::string_view key, int64_t& value, int64_t least) {
    value = section.Integer(key, value, {.min = least, .max = 1'000'000'000});
  };
  int64_t memory_mib = limits.max_memory_bytes >> 20;
  read("max_memory_mib", memory_mib, 16);
  limits.max_memory_bytes = memory_mib << 20;
  read("max_calls", limits.max_calls, 4);
  read("max_connections", limits.max_connections, 4);
  read("free_requests_per_minute", limits.free_requests_per_minute, 1);
  read("failed_payments_per_minute", limits.failed_payments_per_minute, 1);
  read("free_jobs_per_hour", limits.free_jobs_per_hour, 1);
  limits.client_timeout = section.Duration("client_timeout", limits.client_timeout);
  return limits;
}

}  // namespace tollbox::gateway
