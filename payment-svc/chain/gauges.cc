#include "payment-svc/chain/gauges.h"

namespace tollbox::payment {

ChainGauges::ChainGauges(const ChainSettings& chain, telemetry::Registry& metrics)
    : interval_(chain.replace_after),
      node_(chain.rpc_urls, chain.rpc_timeout),
      gas_(chain.gas_key ? std::make_unique<GasWallet>(node_, chain.gas_key->address(),
                                                       chain.max_fee_wei, metrics)
                         : nullptr),
      up_(metrics.GetGauge("tollbox_payment_chain_up", "1 if a node answered the last look.")),
      height_(metrics.GetGauge("tollbox_payment_chain_height", "The newest block's number.")),
      loop_([this] { return Sample(); }) {}

absl::Duration ChainGauges::Sample() {
  const absl::StatusOr<Block> head = node_.GetBlock(At::Latest());
  if (head.ok()) height_.Set(static_cast<double>(head->number));
  up_.Set(head.ok() && (!gas_ || gas_->MarketFees(*head).ok()) ? 1 : 0);
  return interval_;
}

}  // namespace tollbox::payment
