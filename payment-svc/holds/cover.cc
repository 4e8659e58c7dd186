#include "payment-svc/holds/cover.h"

#include <absl/strings/str_cat.h>

#include <ranges>

#include "common/postgres/column.h"
#include "libs/evm/dollars.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using evm::FormatDollars;

// How long a call waits for room under the cap.
constexpr absl::Duration kPatience = absl::Seconds(45);

Problem Exhausted(const Position& position, absl::Time now) {
  const Allowance& allowance = position.allowance;
  return MakeProblem(
      ProblemKind::kRateLimited, "allowance_exhausted",
      absl::StrCat("This call would pass the allowance's daily limit of $",
                   FormatDollars(allowance.daily_limit), ". It refills at ",
                   absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", position.refills_at, absl::UTCTimeZone()),
                   "."),
      position.refills_at - allowance.ChainTime(now));
}

Problem NoMoreTrust() {
  return Decline(
      reason::kUnsecured,
      "Just now, this server lets a wallet owe no more than it has paid before. Pay from "
      "this wallet with one of the offers in this reply, or buy credit at POST /credits, "
      "and its allowance will cover as much.");
}

// Why it cannot pay this price, whatever is redeemed.
std::optional<Problem> ObstacleToAllowance(const Position& position, int64_t price,
                                           const AllowanceRules& rules, absl::Time now) {
  const Allowance& allowance = position.allowance;
  if (!position.active) {
    return MakeProblem(ProblemKind::kDenied, "allowance_revoked",
                       "This key's delegation was revoked, is expiring, or can no longer be "
                       "redeemed here. Grant a new one at POST /allowances.");
  }
  if (price > std::min(rules.max_debt, allowance.daily_limit)) {
    return Decline(reason::kFunds,
                   absl::StrCat("This allowance pays at most $",
                                FormatDollars(std::min(rules.max_debt, allowance.daily_limit)),
                                " for one call. Pay with one of the offers in this reply."));
  }
  if (price > position.left_today) return Exhausted(position, now);
  if (price > position.left_in_wallet) return Decline(reason::kFunds);
  return std::nullopt;
}

}  // namespace

std::optional<Verdict> WalletCover::SetAside(const Claim& claim, const Funds& funds,
                                             const std::string& job_id, absl::Time now) {
  if (funds.unusable) return *funds.unusable;
  if (payers_.empty()) ReadPayers(job_id, now);
  const Payer& payer = payers_.at({claim.payer, claim.rail, funds.block});
  int64_t& set_aside = set_aside_[{claim.payer, claim.rail}];
  const int64_t left = funds.balance - set_aside - claim.terms.amount();
  if (left < payer.promised_at_least) return Decline(reason::kFunds);
  if (left < payer.promised_at_most) return Busy{};
  if (funds.unpayable) return *funds.unpayable;
  set_aside += claim.terms.amount();
  return std::nullopt;
}

void WalletCover::ReadPayers(const std::string& job_id, absl::Time now) {
  std::vector<const OrderAndFunds*> funded;
  for (const OrderAndFunds& one : requests_) {
    if (one.funds && !one.funds->unusable) funded.push_back(&one);
  }
  // Each half of the union has an index by payer. Joined by OR, they would read every payment.
  for (const postgres::Row& row : sql_.Query(
           R"(
      WITH faults AS MATERIALIZED (
        SELECT payer, payer_fault_at FROM payments
        WHERE payer_fault_at > $5::timestamptz - interval '1 day')
      SELECT asked.*, promised.*,
             asked.payer IN (SELECT payer FROM faults)
             OR ((SELECT count(*) FROM faults WHERE payer_fault_at > $5 - interval '1 hour') > $6
                 AND (SELECT true FROM payments WHERE payer = asked.payer AND state = 'paid'
                      AND amount > 0 ORDER BY paid_block LIMIT 1) IS NULL) AS must_pay_first
      FROM unnest($1::text[], $2::text[], $3::bigint[]) AS asked (payer, rail, block),
      LATERAL (
        SELECT sum(amount) AS at_most, sum(amount) FILTER (WHERE state <> 'sent') AS at_least
        FROM (SELECT amount, state, rail, job_id FROM payments
              WHERE payer = asked.payer AND state IN ('held', 'queued', 'sent', 'declined')
              UNION ALL
              SELECT amount, state, rail, job_id FROM payments
              WHERE payer = asked.payer AND state = 'paid' AND amount > 0
                AND paid_block > asked.block) AS open
        WHERE open.rail = asked.rail AND job_id <> $4) AS promised)",
           {postgres::Column(funded, [](auto* one) { return one->order.claim.payer; }),
            postgres::Column(funded, [](auto* one) { return one->order.claim.rail; }),
            postgres::Column(funded, [](auto* one) { return one->funds->block; }), job_id, now,
            failure_budget_})) {
    payers_[{row.Text("payer"), row.Text("rail"), row.Integer("block")}] = {
        row.Integer("at_least"), row.Integer("at_most"), row.Flag("must_pay_first")};
  }
}

AccountCover::AccountCover(postgres::Transaction& sql, const AllowanceRules& rules,
                           std::span<const Order> orders)
    : sql_(sql), rules_(rules) {
  std::set<std::string> ids;
  for (const Order& order : orders) {
    if (order.Draws()) ids.insert(order.claim.account_id);
  }
  if (ids.empty()) return;
  for (const postgres::Row& row : sql.Query("SELECT * FROM accounts WHERE id = ANY($1)",
                                            {std::vector(std::from_range, ids)})) {
    accounts_[row.Text("id")] = Account::FromRow(row);
  }
}

const Account* AccountCover::Find(const std::string& account_id) const {
  const auto found = accounts_.find(account_id);
  return found == accounts_.end() ? nullptr : &found->second;
}

std::optional<Verdict> AccountCover::SetAside(const Order& order, const std::string& job_id,
                                              absl::Time now) {
  return order.claim.method == kAllowanceMethod ? FromAllowance(order, job_id, now)
                                                : FromCredit(order, job_id);
}

std::optional<Verdict> AccountCover::FromAllowance(const Order& order, const std::string& job_id,
                                                   absl::Time now) {
  if (positions_.empty()) {
    const std::vector ids(std::from_range, std::views::keys(accounts_));
    positions_ = Position::Of(sql_, ids, rules_, now, job_id);
    AskForLook(sql_, ids);
  }
  Position& position = positions_.at(order.claim.account_id);
  const Allowance& allowance = position.allowance;
  const int64_t price = order.claim.terms.amount();
  if (const auto obstacle = ObstacleToAllowance(position, price, rules_, now)) return *obstacle;
  const bool at_cap = price > position.left_under_cap;
  const int64_t unsecured = std::clamp<int64_t>(price - position.left_secured, 0, price);
  if (!at_cap && unsecured > 0 && !unsecured_left_) {
    unsecured_left_ = rules_.max_unsecured_debt - LockUnsecuredDebt(sql_, rules_.rail, job_id, now);
  }
  if (at_cap || (unsecured > 0 && unsecured > *unsecured_left_)) {
    // Collecting the wallet's own debt makes room under both limits.
    if (position.left_under_cap < rules_.max_debt) {
      if (urged_.insert(allowance.wallet).second) AskForRedemption(sql_, allowance, now);
      if (now - order.arrived < kPatience) return Busy{};
    }
    if (!at_cap) return NoMoreTrust();
    return CannotSettle("this wallet owes as much as it may, and that has not been redeemed yet");
  }

  if (unsecured > 0) *unsecured_left_ -= unsecured;
  position.left_today -= price;
  for (Position& sibling : std::views::values(positions_)) {
    if (sibling.allowance.wallet != allowance.wallet) continue;
    sibling.left_in_wallet -= price;
    sibling.left_under_cap -= price;
    sibling.left_secured -= price;
  }
  return std::nullopt;
}

std::optional<Verdict> AccountCover::FromCredit(const Order& order, const std::string& job_id) {
  const auto [known, is_first] = credit_left_.try_emplace(order.claim.account_id);
  int64_t& left = known->second;
  if (is_first) left = CreditLeft(sql_, order.claim.account_id, job_id);
  if (order.claim.terms.amount() <= left) {
    left -= order.claim.terms.amount();
    return std::nullopt;
  }
  if (const int64_t frozen = Find(order.claim.account_id)->frozen; frozen > 0) {
    return MakeProblem(
        ProblemKind::kDenied, "credit_frozen",
        absl::StrCat("$", FormatDollars(frozen),
                     " of this key's credit is frozen: the payment that bought it is disputed, or "
                     "was undone and could not be collected again. Add $",
                     FormatDollars(order.claim.terms.amount() - left),
                     " or more at POST /credits to make this call."));
  }
  return Decline(reason::kFunds,
                 absl::StrCat("This key has $", FormatDollars(left),
                              " of credit left, counting its calls that are under way. Top it up "
                              "at POST /credits, or pay with one of the offers in this reply."));
}

std::optional<Problem> ObstacleToTopUp(postgres::Transaction& sql, const std::string& account_id) {
  const std::optional<Account> account = Account::Find(sql, account_id);
  if (!account) return NoSuchAccount();
  if (!account->IsAllowance()) return std::nullopt;
  return MakeProblem(ProblemKind::kInvalid, "invalid_request",
                     "This key draws on an allowance, and has no credit to top up. To buy credit "
                     "and a key for it, send no key.");
}

Problem NoSuchAccount() {
  return MakeProblem(ProblemKind::kUnauthenticated, "invalid_api_key",
                     "This key names an account that does not exist. Ask for a new key.");
}

}  // namespace tollbox::payment
