#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "common/postgres/database.h"
#include "libs/evm/signature.h"
#include "payment-svc/chain/gas.h"
#include "payment-svc/records/clock.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// One signing of a transaction.
struct Signing {
  std::string hash;
  Fees fees;
  std::string bytes;
  absl::Time time;
};

// A nonce of the gas key that is not yet known to be mined.
struct OpenTransaction {
  int64_t id = 0;
  int64_t nonce = 0;
  ContractCall call;
  int64_t gas_limit = 0;
  // Newest first. Any one of them may be mined.
  std::vector<Signing> signings;
};

// The gas key's transactions. Each is signed and stored in one step, and leaves only after the
// commit, so no crash can lose one that a node has seen. Calls block, and replicas may race.
class Transactions {
 public:
  Transactions(postgres::Database& database, std::string rail, int64_t chain_id,
               const evm::PrivateKey& key, Clock clock);

  // Takes the next nonce, at least `mined_count`, and marks the payments as sent. Nothing if one
  // of them is no longer queued.
  absl::StatusOr<std::optional<OpenTransaction>> Begin(const std::vector<std::string>& payment_ids,
                                                       const ContractCall& call, int64_t gas_limit,
                                                       const Fees& fees, int64_t mined_count);
  // Takes the next nonce and signs, in a commit in which the caller records what it is for. Send it
  // only after that commit. The settler then sees it mined, and the caller judges its receipt.
  OpenTransaction Add(postgres::Transaction& sql, const ContractCall& call, int64_t gas_limit,
                      const Fees& fees, int64_t mined_count);
  absl::StatusOr<Signing> SignAgain(const OpenTransaction& transaction, const Fees& fees);

  // In the order of their nonces.
  absl::StatusOr<std::vector<OpenTransaction>> Open();
  absl::StatusOr<std::vector<Payment>> PaymentsOf(const OpenTransaction& transaction);
  // Its payments that are still undecided go back in the queue.
  absl::Status Close(const OpenTransaction& transaction);
  // For transactions that a reorganization has undone.
  absl::Status ReopenFrom(int64_t nonce);

 private:
  std::optional<OpenTransaction> AddFor(postgres::Transaction& sql,
                                        const std::vector<std::string>& payment_ids,
                                        const ContractCall& call, int64_t gas_limit,
                                        const Fees& fees, int64_t mined_count);
  Signing Sign(postgres::Transaction& sql, const OpenTransaction& transaction, const Fees& fees);

  postgres::Database& database_;
  const std::string rail_;
  const int64_t chain_id_;
  const evm::PrivateKey key_;
  const std::string address_;
  const Clock clock_;
};

}  // namespace tollbox::payment
