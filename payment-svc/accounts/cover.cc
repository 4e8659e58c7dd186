#include "payment-svc/accounts/cover.h"

#include <absl/strings/str_cat.h>

#include "libs/evm/dollars.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/reasons.h"

namespace tollbox::payment {
namespace {

using evm::FormatDollars;

// How long a call waits for room under the cap.
constexpr absl::Duration kPatience = absl::Seconds(45);

Problem Exhausted(const Allowance& allowance, const Position& position, absl::Time now) {
  return MakeProblem(
      429, "allowance_exhausted",
      absl::StrCat("This call would pass the allowance's daily limit of $",
                   FormatDollars(allowance.daily_limit), ". It refills at ",
                   absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", position.refills_at, absl::UTCTimeZone()),
                   "."),
      position.refills_at - allowance.ChainTime(now));
}

std::optional<Verdict> ObstacleToAllowance(postgres::Transaction& sql, const Order& order,
                                           const std::string& job_id, const AllowanceRules& rules,
                                           absl::Time now) {
  LockWallet(sql, order.claim.terms.details().at("payer"));
  const Allowance allowance = Allowance::Get(sql, order.claim.account_id);
  const Position position = Position::Of(sql, allowance, rules, now, job_id);
  AskForLook(sql, allowance.id);

  const int64_t price = order.claim.terms.amount();
  if (!position.active) {
    return MakeProblem(403, "allowance_revoked",
                       "This key's delegation was revoked, is expiring, or can no longer be "
                       "redeemed here. Grant a new one at POST /allowances.");
  }
  if (price > std::min(rules.max_debt, allowance.daily_limit)) {
    return Decline(reason::kFunds,
                   absl::StrCat("This allowance pays at most $",
                                FormatDollars(std::min(rules.max_debt, allowance.daily_limit)),
                                " for one call. Pay with one of the offers in this reply."));
  }
  if (price > position.left_today) return Exhausted(allowance, position, now);
  if (price > position.left_in_wallet) return Decline(reason::kFunds);
  if (price <= position.left_under_cap) return std::nullopt;
  AskForRedemption(sql, allowance, now);
  if (now - order.arrived < kPatience) return Busy{};
  return CannotSettle("this wallet owes as much as it may, and that has not been redeemed yet");
}

}  // namespace

std::optional<Verdict> ObstacleToDraw(postgres::Transaction& sql, const Order& order,
                                      const std::string& job_id, const AllowanceRules& rules,
                                      absl::Time now) {
  if (order.claim.method == kAllowanceMethod) {
    return ObstacleToAllowance(sql, order, job_id, rules, now);
  }
  const int64_t left = CreditLeft(sql, order.claim.account_id, job_id);
  if (order.claim.terms.amount() <= left) return std::nullopt;
  return Decline(reason::kFunds,
                 absl::StrCat("This key has $", FormatDollars(left),
                              " of credit left, counting its calls that are under way. Top it up "
                              "at POST /credits, or pay with one of the offers in this reply."));
}

std::optional<Problem> ObstacleToTopUp(postgres::Transaction& sql, const std::string& account_id) {
  const std::optional<Account> account = Account::Find(sql, account_id);
  if (!account) return NoSuchAccount();
  if (!account->IsAllowance()) return std::nullopt;
  return MakeProblem(400, "invalid_request",
                     "This key draws on an allowance, and has no credit to top up. To buy credit "
                     "and a key for it, send no key.");
}

Problem NoSuchAccount() {
  return MakeProblem(401, "invalid_api_key",
                     "This key names an account that does not exist. Ask for a new key.");
}

}  // namespace tollbox::payment
