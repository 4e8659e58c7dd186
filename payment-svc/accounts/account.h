#pragma once

#include <absl/time/time.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "payment-svc/records/draw_store.h"
#include "payment-svc/records/payment.h"

// Allowances and credit, as the database has them. Nothing here asks the chain, and each function
// is a part of its caller's transaction.

namespace tollbox::payment {

inline constexpr absl::Duration kDay = absl::Hours(24);

// What the chain said of an allowance, at one block.
struct Observation {
  int64_t block = 0;
  absl::Time time;
  // False if it is revoked, has expired, or fails for some other cause that no amount would cure.
  bool redeemable = false;
  // What was left of that day's limit.
  int64_t available = 0;
  int64_t wallet_balance = 0;
};

// A row of `allowances`.
struct Allowance {
  static Allowance FromRow(const postgres::Row& row);

  // Days are the chain's, so its clock counts when it is ahead of ours.
  absl::Time ChainTime(absl::Time now) const { return std::max(now, seen.time); }
  // When the day that holds `time` ends. Days are counted from `starts`.
  absl::Time DayEnd(absl::Time time) const;
  // What the chain would let us redeem now, had nothing been redeemed since it was seen.
  int64_t Available(absl::Time now) const;
  int64_t HandedOverToday(absl::Time now) const;

  std::string id;
  std::string rail;
  std::string delegate;
  std::string wallet;
  std::string delegation_hash;
  std::string context;
  int64_t daily_limit = 0;
  absl::Time starts;
  absl::Time expires = absl::InfiniteFuture();
  Observation seen;
  bool urgent = false;
  absl::Time retry_at = absl::InfinitePast();
  // Charged to it, and not yet redeemed.
  int64_t owed = 0;
  // The debt that its siblings adopted on the day that holds `handed_over_at`. The chain counts it
  // against them, so we count it here, in case the wallet enables this delegation again.
  int64_t handed_over = 0;
  absl::Time handed_over_at;
};

// Which allowances this server can redeem, and how far it trusts their wallets.
struct AllowanceRules {
  // Both are empty if it takes none.
  std::string rail;
  std::string delegate;
  // The most that one wallet may owe, counting its calls that are under way.
  int64_t max_debt = 0;
  // The most that all wallets together may owe, each beyond what it has paid us. Wallets are free,
  // so `max_debt` alone bounds nothing.
  int64_t max_unsecured_debt = 0;
};

// Where an allowance stands, with the holds of jobs other than `job_id` counted as spent.
struct Position {
  // By the allowances' ids.
  static std::map<std::string, Position> Of(postgres::Transaction& sql,
                                            const std::vector<std::string>& ids,
                                            const AllowanceRules& rules, absl::Time now,
                                            const std::string& job_id = "");

  Allowance allowance;
  bool active = false;
  int64_t left_today = 0;
  int64_t left_in_wallet = 0;
  int64_t left_under_cap = 0;
  // What its wallet has paid us of late, less what it owes.
  int64_t left_secured = 0;
  absl::Time refills_at;
};

// What all wallets owe, each beyond what it has paid us, with the holds of jobs other than
// `job_id`. An allowance that has run up no debt for 30 days is left out, so that bad debts do not
// shut new wallets out for good. No other transaction adds to the sum until this one ends.
// REQUIRES: this one takes no further Lock.
int64_t LockUnsecuredDebt(postgres::Transaction& sql, const std::string& rail,
                          const std::string& job_id, absl::Time now);

// A wallet's allowances share its balance and its cap, so their holds take turns under this name.
std::string LockOfWallet(const std::string& wallet);
// Opening and redeeming take turns under another. Holds need not wait for them, since a Position is
// read in one statement, and is sound whichever side of their commits it falls on.
void LockAllowances(postgres::Transaction& sql, const std::string& wallet);

// Has the redeemer look at them shortly, so that what we know of one in use is always fresh. Like
// the next, it skips a row that is locked: a caller who needs more asks again.
void AskForLook(postgres::Transaction& sql, const std::vector<std::string>& ids);

// Has the redeemer collect what the wallet owes now, however little that is.
void AskForRedemption(postgres::Transaction& sql, const Allowance& allowance, absl::Time now);

void AddDebts(postgres::Transaction& sql, std::span<const Payment* const> draws, absl::Time now);

// A row of `accounts`.
struct Account {
  static Account FromRow(const postgres::Row& row);
  static std::optional<Account> Find(postgres::Transaction& sql, const std::string& id);

  bool IsAllowance() const { return kind == kAllowanceMethod; }
  // A new claim on this account.
  Claim Draw(int64_t amount) const;

  std::string id;
  std::string kind;
  std::string owner;
  int64_t spent = 0;
  // The part of its credit whose payments were undone.
  int64_t frozen = 0;
  bool keys_replaced = false;
};

// What is left of an account's credit, less what is frozen, and what is held for jobs other than
// `job_id`. It is negative if credit was spent before it was frozen.
int64_t CreditLeft(postgres::Transaction& sql, const std::string& account_id,
                   const std::string& job_id = "");

// Notes that a job buys credit: for that account, or with none, for a new one with the job's id.
void OrderCredit(postgres::Transaction& sql, const std::string& job_id,
                 const std::string& account_id);

// Adds the credit that a payment bought, if any. For the transaction that marks it as paid.
void GrantCredit(postgres::Transaction& sql, const Payment& paid, absl::Time now);

// Charges draws to their accounts. For the transaction that marks them as paid.
void ChargeAccounts(postgres::Transaction& sql, std::span<const Payment> draws, absl::Time now);

}  // namespace tollbox::payment
