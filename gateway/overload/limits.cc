#include "gateway/overload/limits.h"

namespace tollbox::gateway {

OverloadLimits OverloadLimits::Read(const config::Section& gateway) {
  OverloadLimits limits;
  for (const std::string& text : gateway.List("trusted_proxies")) {
    if (const std::optional<Network> network = Network::Parse(text)) {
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
