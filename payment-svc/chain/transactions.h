#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/postgres/database.h"
#include "libs/evm/signature.h"
#include "payment-svc/chain/gas.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// One signing of a transaction.
struct Signing {
  std::string hash;
  Fees fees;
  std::string bytes;
  absl::Time time;
};

// One nonce of a gas key, whose address is `call.from`.
struct SentTransaction {
  int64_t id = 0;
  int64_t nonce = 0;
  ContractCall call;
  int64_t gas_limit = 0;
  // Newest first. Any one of them may be mined.
  std::vector<Signing> signings;
};

// The Sender's tables. A transaction is open until its nonce is seen to be used. Calls block, and
// replicas may race.
class Transactions {
 public:
  Transactions(postgres::Database& database, std::string rail, int64_t chain_id,
               const evm::PrivateKey& key, Clock clock);

  // Takes the next nonce, at least `mined_count`, and signs. Broadcast it only after the commit, so
  // that no crash can lose one that a node has seen.
  SentTransaction Add(postgres::Transaction& sql, const ContractCall& call, int64_t gas_limit,
                      const Fees& fees, int64_t mined_count) const;
  absl::StatusOr<Signing> SignAgain(const SentTransaction& transaction, const Fees& fees) const;

  // These two are in the order of their keys and nonces.
  absl::StatusOr<std::vector<SentTransaction>> Find(const std::vector<int64_t>& ids) const;
  absl::StatusOr<std::vector<SentTransaction>> Open(const evm::Address& key) const;
  // The other keys that have an open transaction.
  absl::StatusOr<std::vector<evm::Address>> EarlierKeys() const;
  // Whether one of this key's, from that nonce on, makes the call, alone or in a batch.
  absl::StatusOr<bool> AnyHolds(const std::string& call_data, int64_t first_nonce) const;

  absl::Status CloseBelow(const evm::Address& key, int64_t nonce) const;
  // For this key's transactions that a reorganization has undone.
  absl::Status ReopenFrom(int64_t nonce) const;

 private:
  Signing Sign(postgres::Transaction& sql, const SentTransaction& transaction,
               const Fees& fees) const;

  postgres::Database& database_;
  const std::string rail_;
  const int64_t chain_id_;
  const evm::PrivateKey key_;
  const std::string address_;
  const Clock clock_;
};

}  // namespace tollbox::payment
