#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "common/postgres/database.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// Debts of one allowance, to be redeemed in one transfer.
struct RedemptionBatch {
  std::vector<std::string> payment_ids;
  int64_t amount = 0;
};

// A batch that is on its way.
struct Redemption {
  int64_t transaction_id = 0;
  std::string wallet;
  int64_t amount = 0;
  int64_t sent_block = 0;
  absl::Time sent_at;
  bool stranded = false;
};

// Debts, from when they are run up until they are paid. The chain would take a redemption twice, so
// a debt joins one in the commit that stores its transaction, and leaves it only once that can no
// longer pay. Each call is one blocking transaction, and replicas may race.
class Redemptions {
 public:
  Redemptions(postgres::Database& database, AllowanceRules rules, absl::Duration redeem_after,
              Clock clock);

  // Takes the allowance that has waited longest for a look, if its wallet has nothing on its way.
  absl::StatusOr<std::optional<Allowance>> TakeDue();

  // Stores what the chain says of it, and gives what should be redeemed now, if anything.
  absl::StatusOr<std::optional<RedemptionBatch>> Review(Allowance allowance,
                                                        const Observation& seen);

  // `store_transaction` gives the id of the transaction that it signed and stored. It is not
  // called, and false is returned, if another replica got there first.
  absl::StatusOr<bool> Begin(const Allowance& allowance, const RedemptionBatch& batch,
                             int64_t block,
                             absl::FunctionRef<int64_t(postgres::Transaction&)> store_transaction);

  // Whichever gas key sent them.
  absl::StatusOr<std::vector<Redemption>> UnderWay();
  // It keeps its debts, since it may yet be mined, but it holds up its wallet no longer.
  absl::Status RecordStranded(const Redemption& redemption);
  // These two return false if it had been decided before.
  absl::StatusOr<bool> RecordArrival(const Redemption& redemption, const Arrived& arrived);
  // Its debts are owed again, and are tried again later each time.
  absl::StatusOr<bool> RecordFailure(const Redemption& redemption);

 private:
  bool ShouldRedeem(const Allowance& allowance, int64_t debt, absl::Time oldest) const;

  postgres::Database& database_;
  const AllowanceRules rules_;
  const absl::Duration redeem_after_;
  const Clock clock_;
};

}  // namespace tollbox::payment
