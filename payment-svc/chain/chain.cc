#include "payment-svc/chain/chain.h"

namespace tollbox::payment {

Chain::Chain(const ChainSettings& settings, postgres::Database& database,
             telemetry::Registry& metrics, const Clock& clock)
    : settings_(settings),
      node_(settings.rpc_urls, settings.rpc_timeout),
      token_(node_, settings.network.usdc),
      sender_(settings.gas_key
                  ? std::make_unique<Sender>(settings, node_, token_, database, metrics, clock)
                  : nullptr),
      up_(metrics.GetGauge("tollbox_payment_chain_up", "1 if a node answered the last look.")),
      height_(metrics.GetGauge("tollbox_payment_chain_height", "The newest block's number.")),
      sampling_([this] { return SampleGauges(); }) {}

absl::StatusOr<Block> Chain::ConfirmedBlock(const Block& head, int64_t amount) const {
  const int64_t above = settings_.ConfirmationsFor(amount) - 1;
  if (above == 0) return head;
  return node_.GetBlock(At::Number(std::max<int64_t>(0, head.number - above)));
}

absl::Duration Chain::SampleGauges() {
  const absl::StatusOr<Block> head = node_.GetBlock(At::Latest());
  if (head.ok()) height_.Set(static_cast<double>(head->number));
  up_.Set(head.ok() && (!sender_ || sender_->gas().MarketFees(*head).ok()) ? 1 : 0);
  return settings_.replace_after;
}

}  // namespace tollbox::payment
