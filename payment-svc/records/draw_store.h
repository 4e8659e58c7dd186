#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "payment-svc/records/order.h"

namespace tollbox::payment {

// The kinds of account, which are also the methods of the draws on them.
inline constexpr std::string_view kCreditMethod = "credit";
inline constexpr std::string_view kAllowanceMethod = "allowance";

// A draw in the form that every charge has. `wallet` is an allowance's, and empty for credit.
Claim DrawClaim(std::string id, const std::string& account_id, const std::string& wallet,
                int64_t amount);

// Every write to `draws`, the money that jobs take from accounts. A draw goes from held straight to
// paid, since no rail is asked. Each function is a part of its caller's transaction.
namespace draw_store {

// A job's later attempts hold its one draw again.
void Hold(postgres::Transaction& sql, std::span<const PlacedOrder> orders);
void Release(postgres::Transaction& sql, const std::vector<std::string>& ids);
// Marks those that are held as paid, and gives them. One on credit is also settled.
std::vector<Payment> Capture(postgres::Transaction& sql, const std::vector<std::string>& ids,
                             absl::Time now);
// Records what cleared the debts of these draws on allowances, and posts them to the outbox.
void Settle(postgres::Transaction& sql, const std::vector<std::string>& ids,
            const std::string& reference);
// False unless it was released.
bool DeleteUnspent(postgres::Transaction& sql, const std::string& id);

}  // namespace draw_store
}  // namespace tollbox::payment
