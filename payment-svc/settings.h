#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "common/config/config.h"
#include "common/rpc/peer.h"
#include "payment-svc/pricing/price_list.h"
#include "payment-svc/rails/core/rail.h"

namespace tollbox::payment {

// The `payment` section of the config.
struct Settings {
  static absl::StatusOr<Settings> Read(const config::Section& root, const config::Section& section,
                                       const std::shared_ptr<tls::Identity>& identity = nullptr);

  std::string database_url;
  rpc::Peer ledger_address;
  PriceList prices;
  absl::Duration lease;
  absl::Duration settle_timeout;
  int64_t failure_budget = 0;
  // How long closed jobs are kept. Zero keeps them for good.
  absl::Duration retention;
  // Absent with `payments: off`.
  std::optional<RailsConfig> rails;
};

}  // namespace tollbox::payment
