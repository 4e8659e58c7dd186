#pragma once

#include "libs/evm/types.h"
#include "payment-svc/accounts/accounts.h"
#include "payment-svc/holds/testing/rig.h"
#include "payment-svc/rails/erc7710/redemptions.h"

namespace tollbox::payment {

// The same, with accounts. The test plays the chain's part.
class AccountsRig : public HoldsRig {
 public:
  // The payment `id`, buying credit for a new account unless one is named.
  Order Buying(std::string id, int64_t amount, const std::string& account = "",
               std::string key = "") const;
  // Buys credit, and gives the new account's id.
  std::string OpenCredit(int64_t amount);
  // An allowance of one wallet, whose first day starts now. Each `salt` is another delegation.
  // Empty if it is refused.
  std::string OpenAllowance(int64_t daily_limit, int64_t wallet_balance = 100 * kCent, int salt = 0,
                            absl::Time expires = absl::InfiniteFuture(),
                            const evm::Address& wallet = {});

  // A one-cent call. With no `request`, it repeats no other.
  Order Drawing(const std::string& account, std::string request = "", std::string key = "") const;
  // Makes that many one-cent calls, to their ends.
  void Spend(const std::string& account, int cents);
  Statement StatementOf(const std::string& account);

  Allowance AllowanceOf(const std::string& account);
  // As the redeemer does, when the chain has said `seen`.
  std::optional<RedemptionBatch> Review(const std::string& account, const Observation& seen);
  std::optional<Redemption> Send(const std::string& account, const RedemptionBatch& batch);

  Accounts accounts{*database, holds.options().allowances, [this] { return now; }};
  Redemptions redemptions{*database, holds.options().allowances, absl::Hours(1),
                          [this] { return now; }};
};

}  // namespace tollbox::payment
