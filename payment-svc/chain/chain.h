#pragma once

#include <memory>

#include "common/async/periodic.h"
#include "payment-svc/chain/contracts.h"
#include "payment-svc/chain/sender.h"
#include "payment-svc/chain/settings.h"

namespace tollbox::payment {

// The service's one client of the chain on which money arrives. It also keeps gauges of the chain
// and its fees current while nobody pays. Calls block, and are thread-safe.
class Chain {
 public:
  Chain(const ChainSettings& settings, postgres::Database& database, telemetry::Registry& metrics,
        const Clock& clock);

  const ChainSettings& settings() const { return settings_; }
  const Node& node() const { return node_; }
  const Token& token() const { return token_; }
  // Null with no gas key.
  Sender* sender() const { return sender_.get(); }

  // The newest block that is deep enough, below `head`, for a transfer of this amount to count.
  absl::StatusOr<Block> ConfirmedBlock(const Block& head, int64_t amount) const;
  bool IsConfirmed(const Receipt& receipt, const Block& head, int64_t amount) const {
    // The head may come from a node that lags behind the receipt.
    return std::max(head.number, receipt.block) - receipt.block + 1 >=
           settings_.ConfirmationsFor(amount);
  }

 private:
  absl::Duration SampleGauges();

  const ChainSettings& settings_;
  const Node node_;
  const Token token_;
  const std::unique_ptr<Sender> sender_;
  telemetry::Gauge& up_;
  telemetry::Gauge& height_;
  Periodic sampling_;
};

}  // namespace tollbox::payment
