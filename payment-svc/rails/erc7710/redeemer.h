#pragma once

#include <absl/status/statusor.h>

#include "common/async/periodic.h"
#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/erc7710/grant.h"
#include "payment-svc/rails/erc7710/redemptions.h"

namespace tollbox::payment {

// The loop that keeps what we know of allowances fresh, and collects their debts. It can die at any
// point.
class Redeemer {
 public:
  // REQUIRES: the chain has a sender.
  Redeemer(const erc7710::Manager& manager, Redemptions& redemptions, const Backend& backend);

 private:
  enum class Result { kPaid, kFailed };

  absl::Duration Step();
  absl::Status Review(const Allowance& allowance);
  absl::Status Send(const Allowance& allowance, const erc7710::Grant& grant,
                    const RedemptionBatch& batch, const Block& head);
  absl::Status FollowAll();
  absl::Status Conclude(const Redemption& redemption, const Sender::Outcome& outcome);
  // For one that the sender takes to be displaced: whether it is certain to have paid nothing.
  absl::StatusOr<bool> PaidNothing(const Redemption& redemption,
                                   const Sender::Outcome& outcome) const;
  absl::Status Fail(const Redemption& redemption);

  const Chain& chain_;
  const Node& node_;
  Sender& sender_;
  const erc7710::Manager& manager_;
  Redemptions& redemptions_;
  const Clock clock_;
  telemetry::CounterBy<Result> redemptions_total_;
  telemetry::Counter& revenue_dollars_total_;
  absl::Time next_look_at_stranded_ = absl::InfinitePast();
  Periodic loop_;
};

}  // namespace tollbox::payment
