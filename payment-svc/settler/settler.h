#pragma once

#include <absl/status/statusor.h>

#include <map>

#include "common/async/periodic.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/methods/authorizations.h"
#include "payment-svc/methods/courier.h"
#include "payment-svc/methods/screening.h"
#include "payment-svc/settings.h"
#include "payment-svc/settler/packer.h"
#include "payment-svc/settler/transactions.h"

namespace tollbox::payment {

// The one loop that sends the gas key's transactions, and follows each queued payment until the
// chain has decided it. All that it knows is in the database, so it can die at any point.
// Payments that were queued during one round share a transaction in the next.
class Settler {
 public:
  Settler(const ChainSettings& chain, const Node& node, const Token& token,
          const Multicall& multicall, const Screening& screening, const GasWallet& gas,
          const Backend& backend);

  void Wake() { loop_.Wake(); }

 private:
  // The chain, as one round sees it.
  struct View {
    Block head;
    // The newest block with enough confirmations.
    Block confirmed;
    int64_t mined_count = 0;
    std::optional<Fees> market;
  };

  // A transaction that this round has sent.
  struct Flight {
    OpenTransaction transaction;
    std::vector<Payment> payments;
  };

  absl::Duration Step();
  // Now and then, with or without calls: keeps the gauge current, and notices a reorganization.
  absl::Status Patrol();
  // Returns how long to pause.
  absl::StatusOr<absl::Duration> Round();
  absl::StatusOr<std::vector<OpenTransaction>> StillOpen();
  // Follows what is open, and sends or reviews what is due.
  absl::Status Attend(const std::vector<OpenTransaction>& open, std::vector<Payment> due);
  absl::StatusOr<View> Look(bool any_open);
  absl::StatusOr<int64_t> CountMined();
  // Good enough to take a nonce by, though not to follow a transaction.
  absl::StatusOr<int64_t> RecentCount();

  // Sends a payment whose job was so quick that its hold's view of the chain still stands. Returns
  // false for any other.
  absl::StatusOr<bool> SubmitFresh(const Payment& payment);
  // Sends the ordinary payments, in batches, and takes them out of `due`.
  absl::Status SubmitOrdinary(std::vector<Payment>& due, const View& view);
  // Sends any payment by itself, or finds out why the token will not take it.
  absl::Status Submit(const Payment& payment, const View& view);
  absl::Status Send(Load load, const View& view);
  // On a chain that mines at once, sees this round's transactions through. Returns whether all are.
  absl::StatusOr<bool> Collect();
  absl::StatusOr<std::optional<Receipt>> AwaitReceipt(const OpenTransaction& transaction,
                                                      absl::Time deadline);
  // Records the payments that the receipt shows, and gives the others.
  absl::StatusOr<std::vector<Payment>> RecordPaid(const Receipt& receipt,
                                                  std::vector<Payment> payments);
  absl::Status Review(const Payment& payment, const View& view);
  absl::Status Conclude(const OpenTransaction& transaction, const View& view);
  absl::Status Hasten(const std::vector<OpenTransaction>& stuck, const View& view);
  bool IsOverdue(const OpenTransaction& transaction) const;
  // Its newest signing, or a dearer one if that is overdue and the ceiling allows.
  absl::StatusOr<Signing> BestOffer(const OpenTransaction& transaction, const View& view);

  const ChainSettings& chain_;
  const Node& node_;
  const Token& token_;
  const Multicall& multicall_;
  const Screening& screening_;
  const GasWallet& gas_;
  const Authorizations authorizations_;
  const Packer packer_;
  Settlements& settlements_;
  Transactions transactions_;
  const Clock clock_;
  std::vector<Flight> flights_;
  // The gas key's count of mined transactions as it was last read, and when.
  int64_t mined_count_ = 0;
  absl::Time mined_count_read_ = absl::InfinitePast();
  // When the database last showed no open transaction, if this loop has left none open since.
  absl::Time none_open_at_ = absl::InfinitePast();
  absl::Time last_broadcast_ = absl::InfinitePast();
  absl::Time last_hastened_ = absl::InfinitePast();
  absl::Time last_moved_on_ = absl::InfinitePast();
  absl::Time next_patrol_ = absl::InfinitePast();
  // By transaction: since when its nonce has been mined with no receipt to show.
  std::map<int64_t, absl::Time> receipt_missed_;
  Periodic loop_;
};

}  // namespace tollbox::payment
