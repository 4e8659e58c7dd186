#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <map>

#include "common/async/periodic.h"
#include "payment-svc/chain/contracts.h"
#include "payment-svc/chain/gas_meter.h"
#include "payment-svc/chain/settings.h"
#include "payment-svc/chain/transactions.h"

namespace tollbox::payment {

// The one owner of the gas key's nonces. It stores each transaction before it broadcasts it, and
// then sends it again, raises its fee and repeats it after a reorganization until its nonce is
// used. It does not know what a transaction is for: its caller keeps the id, and asks Follow.
//
// All that it knows is in the database, so it can die at any point, and replicas may race. Calls
// block, and are thread-safe.
class Sender {
 public:
  // Where a transaction has ended up.
  struct Outcome {
    enum Kind {
      // It may have reverted, and may yet be undone: `head` tells how deep it is.
      kMined,
      // Its nonce is used, and for a while no node has had its receipt. Most likely someone else
      // has the key.
      kDisplaced,
      // An earlier gas key signed it, so its fee cannot be raised. It is still broadcast as it is,
      // and so may yet be mined or displaced.
      kStranded,
    };

    Kind kind;
    const SentTransaction& transaction;
    // Empty unless it is mined.
    Receipt receipt;
    Block head;
  };

  // Takes a nonce and stores the transaction, as a part of `sql`. Gives its id.
  using Store = absl::FunctionRef<int64_t(postgres::Transaction& sql)>;

  // REQUIRES: settings.gas_key.
  Sender(const ChainSettings& settings, const Node& node, const Token& token,
         postgres::Database& database, telemetry::Registry& metrics, const Clock& clock);

  const GasWallet& gas() const { return gas_; }

  // `record` commits what the transaction is for together with the transaction, and gives true; or
  // it stores neither, and nothing is sent. After an error the transaction may be stored all the
  // same, and is then sent later.
  absl::StatusOr<std::optional<SentTransaction>> Send(
      const ContractCall& call, int64_t gas_limit, const Fees& fees,
      absl::FunctionRef<absl::StatusOr<bool>(Store)> record);
  // For a call that the chain takes only once, so that it needs no record. Does nothing while a
  // transaction of this key that holds it is yet to be mined. Aborted: the call would revert.
  absl::Status SendUnlessPending(const ContractCall& call);

  // For a chain that mines at once. Nothing if it is not mined by the deadline.
  absl::StatusOr<std::optional<Receipt>> AwaitReceipt(const SentTransaction& transaction,
                                                      absl::Time deadline);
  // Calls `conclude` for each of these transactions that is no longer simply waiting to be mined.
  absl::Status Follow(const std::vector<int64_t>& ids,
                      absl::FunctionRef<absl::Status(const Outcome&)> conclude);

 private:
  absl::Duration Step();
  // Now and then: keeps the gauge current, notices a reorganization, and sees to earlier keys.
  absl::Status Patrol();
  // Closes the key's transactions whose nonces are used, and gives those that have waited a while.
  absl::StatusOr<std::vector<SentTransaction>> Waiting(const evm::Address& key);
  absl::Status Hasten(const std::vector<SentTransaction>& waiting);
  bool IsOverdue(const SentTransaction& transaction) const;
  // Its newest signing, or a dearer one if that is overdue and the ceiling allows.
  absl::StatusOr<Signing> BestOffer(const SentTransaction& transaction,
                                    const std::optional<Fees>& market);

  // How many of the key's nonces are used.
  absl::StatusOr<int64_t> CountMined(const evm::Address& key);
  // For the gas key. Good enough to take a nonce by, though not to follow a transaction.
  absl::StatusOr<int64_t> RecentCount();
  absl::StatusOr<std::optional<Outcome>> OutcomeOf(const SentTransaction& transaction,
                                                   int64_t mined_count);

  const Node& node_;
  const Token& token_;
  postgres::Database& database_;
  const GasWallet gas_;
  const Transactions transactions_;
  GasMeter meter_;
  const absl::Duration replace_after_;
  const Clock clock_;

  absl::Mutex mutex_;
  int64_t mined_count_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time mined_count_read_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  // By transaction: since when its nonce has been used with no receipt to show.
  std::map<int64_t, absl::Time> receipt_missed_ ABSL_GUARDED_BY(mutex_);

  // Only the loop uses these.
  absl::Time next_patrol_ = absl::InfinitePast();
  absl::Time node_changed_ = absl::InfinitePast();
  Periodic loop_;
};

}  // namespace tollbox::payment
