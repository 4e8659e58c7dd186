#pragma once

#include <memory>

#include "common/async/periodic.h"
#include "common/telemetry/metrics.h"
#include "payment-svc/chain/gas.h"
#include "payment-svc/chain/node.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// Keeps gauges of the chain and its fees current while nobody pays, for two requests to the node
// every `replace_after`.
class ChainGauges {
 public:
  ChainGauges(const ChainSettings& chain, telemetry::Registry& metrics);

 private:
  absl::Duration Sample();

  const absl::Duration interval_;
  const Node node_;
  // There is none with a facilitator.
  const std::unique_ptr<const GasWallet> gas_;
  telemetry::Gauge& up_;
  telemetry::Gauge& height_;
  Periodic loop_;
};

}  // namespace tollbox::payment
