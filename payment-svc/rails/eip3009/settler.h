#pragma once

#include <absl/status/statusor.h>

#include "common/async/periodic.h"
#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/eip3009/authorizations.h"
#include "payment-svc/rails/eip3009/packer.h"
#include "payment-svc/rails/eip3009/screening.h"
#include "payment-svc/rails/eip3009/submitter.h"

namespace tollbox::payment {

// Submits authorizations with our own gas key, and follows each until the chain has decided it.
// Payments that were queued during one round of its loop share a transaction in the next. All that
// it knows is in the database, so it can die at any point.
class Settler final : public Submitter {
 public:
  // REQUIRES: the chain has a sender.
  explicit Settler(const Backend& backend);

  absl::Status CheckSetup() const override { return gas_.Balance().status(); }
  Task<Screening::Finding> Screen(const SignedAuthorization& payment) override {
    return screening_.Screen(payment);
  }
  absl::StatusOr<std::optional<Problem>> Obstacle(const SignedAuthorization& /*payment*/,
                                                  const Block& head) const override {
    return gas_.Obstacle(head);
  }
  void Wake() override { loop_.Wake(); }
  absl::Status Resubmit(const SignedAuthorization& payment) override {
    return sender_.SendUnlessPending(authorizations_.Transfer(gas_.address(), payment));
  }

 private:
  // A transaction that this round has sent.
  struct Sent {
    SentTransaction transaction;
    std::vector<Payment> payments;
  };

  absl::Duration Step();
  // Returns how long to pause.
  absl::StatusOr<absl::Duration> Round();
  // The ids of the transactions that carry an undecided payment.
  absl::StatusOr<std::vector<int64_t>> InTransit();

  // Sends a payment whose job was so quick that its hold's view of the chain still stands. Returns
  // false for any other.
  absl::StatusOr<bool> SubmitFresh(const Payment& payment);
  // Sends or reviews each.
  absl::Status Attend(std::vector<Payment> due);
  // Sends the ordinary payments, in batches, and takes them out of `due`.
  absl::Status SubmitOrdinary(std::vector<Payment>& due, const Fees& fees);
  // Sends any payment by itself, or finds out why the token will not take it.
  absl::Status Submit(const Payment& payment, const Block& head, const Fees& fees);
  absl::Status Send(SettlementBatch batch, const Fees& fees);

  // On a chain that mines at once, sees this round's transactions through. Returns whether all are.
  absl::StatusOr<bool> Collect();
  absl::Status Conclude(const Sender::Outcome& outcome);
  // Records the payments that the receipt shows, and gives the others.
  absl::StatusOr<std::vector<Payment>> RecordPaid(const Receipt& receipt,
                                                  std::vector<Payment> payments);
  // Records what the token says of a payment, whoever submitted it.
  absl::Status Review(const Payment& payment, const Block& head);
  absl::Status RecordRefusal(const Payment& payment, const Block& head);

  const Chain& chain_;
  Sender& sender_;
  const GasWallet& gas_;
  const std::string rail_;
  const Multicall multicall_;
  Screening screening_;
  const Authorizations authorizations_;
  const Packer packer_;
  Settlements& settlements_;
  const Clock clock_;

  // Only the loop uses these.
  std::vector<Sent> sent_;
  // When the database last showed nothing in transit, if this loop has left nothing so since.
  absl::Time none_in_transit_at_ = absl::InfinitePast();
  absl::Time last_sent_ = absl::InfinitePast();
  Periodic loop_;
};

}  // namespace tollbox::payment
