#pragma once

#include <absl/status/statusor.h>

#include <map>

#include "common/async/periodic.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/methods/authorizations.h"
#include "payment-svc/settings.h"
#include "payment-svc/settler/transactions.h"

namespace tollbox::payment {

// The one loop that sends the gas key's transactions, and follows each queued payment until the
// chain has decided it. All that it knows is in the database, so it can die at any point.
class Settler {
 public:
  Settler(const ChainSettings& chain, const Node& node, const Token& token, const GasWallet& gas,
          postgres::Database& database, Settlements& settlements, Clock clock);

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

  absl::Duration Step();
  // Now and then, with or without calls: keeps the gauge current, and notices a reorganization.
  absl::Status Patrol();
  // Returns whether anything is on its way.
  absl::StatusOr<bool> Round();
  absl::StatusOr<View> Look() const;

  absl::Status Submit(const Payment& payment, const View& view);
  absl::Status Review(const Payment& payment, const View& view);
  absl::Status Conclude(const OpenTransaction& transaction, const View& view);
  absl::Status Hasten(const std::vector<OpenTransaction>& stuck, const View& view);
  bool IsOverdue(const OpenTransaction& transaction) const;
  // Its newest signing, or a dearer one if that is overdue and the ceiling allows.
  absl::StatusOr<Signing> BestOffer(const OpenTransaction& transaction, const View& view);

  const ChainSettings& chain_;
  const Node& node_;
  const Token& token_;
  const GasWallet& gas_;
  const Authorizations authorizations_;
  Settlements& settlements_;
  Transactions transactions_;
  const Clock clock_;
  absl::Time last_broadcast_ = absl::InfinitePast();
  absl::Time last_hastened_ = absl::InfinitePast();
  absl::Time last_moved_on_ = absl::InfinitePast();
  absl::Time next_patrol_ = absl::InfinitePast();
  // By transaction: since when its nonce has been mined with no receipt to show.
  std::map<int64_t, absl::Time> receipt_missed_;
  Periodic loop_;
};

}  // namespace tollbox::payment
