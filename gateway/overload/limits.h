#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <vector>

#include "common/config/config.h"
#include "gateway/overload/address.h"

namespace tollbox::gateway {

// `gateway.overload` and `gateway.trusted_proxies`. Each replica counts for itself.
struct OverloadLimits {
  // Faults are noted in the gateway's section.
  static OverloadLimits Read(const config::Section& gateway);

  std::vector<Network> trusted_proxies;
  // One client may have a quarter of each of these three.
  int64_t max_calls = 1024;
  int64_t max_memory_bytes = 256 << 20;
  int64_t max_connections = 4096;
  absl::Duration client_timeout = absl::Seconds(15);
  // For each client. All of them together may fail ten times as often, and have five times the
  // jobs.
  int64_t free_requests_per_minute = 6000;
  int64_t failed_payments_per_minute = 120;
  int64_t free_jobs_per_hour = 600;
};

}  // namespace tollbox::gateway
