#pragma once

#include <absl/status/statusor.h>

#include "common/async/periodic.h"
#include "payment-svc/accounts/redemptions.h"
#include "payment-svc/methods/erc7710_manager.h"
#include "payment-svc/settings.h"
#include "payment-svc/settler/transactions.h"

namespace tollbox::payment {

// The loop that keeps what we know of allowances fresh, and collects their debts. It sends each
// transaction once; the settler, whose nonces it shares, sees it mined. It can die at any point.
class Redeemer {
 public:
  Redeemer(const ChainSettings& chain, const Node& node, const erc7710::Manager& manager,
           postgres::Database& database, Redemptions& redemptions, telemetry::Registry& metrics,
           Clock clock);

 private:
  enum class Result { kPaid, kFailed };

  absl::Duration Step();
  absl::Status Review(const Allowance& allowance);
  absl::Status Send(const Allowance& allowance, const erc7710::Grant& grant, const Lump& lump,
                    const Block& head);
  absl::Status FollowAll();
  absl::Status Follow(const Redemption& redemption, const Block& head);
  absl::StatusOr<std::optional<Receipt>> ReceiptOf(const Redemption& redemption) const;
  // For one whose nonce is mined, with no receipt to show.
  absl::StatusOr<bool> WasDisplaced(const Redemption& redemption, const Block& head) const;
  absl::Status Fail(const Redemption& redemption);

  const ChainSettings& chain_;
  const Node& node_;
  const erc7710::Manager& manager_;
  const GasWallet gas_;
  Transactions transactions_;
  Redemptions& redemptions_;
  const Clock clock_;
  telemetry::CounterBy<Result> redemptions_total_;
  telemetry::Counter& revenue_dollars_total_;
  Periodic loop_;
};

}  // namespace tollbox::payment
