#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "libs/evm/dollars.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/books/audit/audit.h"

namespace tollbox::payment::audit {
namespace {

using postgres::Row;
using postgres::Transaction;

// One statement, so that totals and sums are of one moment.
constexpr std::string_view kAccounts = R"(
    SELECT accounts.*, allowances.rail,
      (SELECT sum(amount) FROM credits
       JOIN payments ON payments.id = credits.payment_id JOIN jobs ON jobs.id = credits.job_id
       WHERE credits.account_id = accounts.id AND state = 'paid' AND NOT refunded) AS bought,
      (SELECT sum(amount) FROM credits JOIN payments ON payments.id = credits.payment_id
       WHERE credits.account_id = accounts.id AND credits.frozen) AS undone,
      (SELECT sum(draws.amount - coalesce(refunds.amount, 0))
       FROM draws LEFT JOIN refunds ON payment_id = draws.id
       WHERE account_id = accounts.id AND state = 'paid') AS drawn,
      (SELECT sum(amount) FROM debts WHERE allowance_id = accounts.id AND paid_block IS NULL) AS debt
    FROM accounts LEFT JOIN allowances USING (id) WHERE id > $1 ORDER BY id LIMIT $2)";

std::string Dollars(const Row& row, const char* column) {
  return "$" + evm::FormatDollars(row.Integer(column));
}

void CheckAccount(const Sources& sources, const Row& row, Page& page) {
  Item item{.subject = "account " + row.Text("id"), .payer = row.Text("owner")};
  page.Checked("accounts");
  if (row.Integer("credited") != row.Integer("bought")) {
    page.Mismatch(item, absl::StrCat("it was credited ", Dollars(row, "credited"), ", but ",
                                     Dollars(row, "bought"), " was bought"));
  }
  if (row.Integer("spent") != row.Integer("drawn")) {
    page.Mismatch(item, absl::StrCat("it has spent ", Dollars(row, "spent"),
                                     ", but its jobs come to ", Dollars(row, "drawn")));
  }
  if (row.Integer("frozen") != row.Integer("undone")) {
    page.Mismatch(item, absl::StrCat(Dollars(row, "frozen"), " of it is frozen, but ",
                                     Dollars(row, "undone"), " of its purchases were undone"));
  }
  if (row.Text("kind") == kCreditMethod) {
    const int64_t balance = row.Integer("bought") - row.Integer("undone") - row.Integer("drawn");
    item.amount = balance;
    if (balance > 0) page.OwedByUs(item, "credit that is not yet spent");
    if (row.Integer("undone") == 0) return;
    item.amount = std::max<int64_t>(-balance, 0);
    page.OwedToUs(item, absl::StrCat(Dollars(row, "undone"),
                                     " of its credit is frozen, since the payment for it was "
                                     "undone; this much of that was spent"));
    return;
  }
  item.amount = row.Integer("debt");
  if (item.amount > 0 && sources.rails.Named(row.Text("rail")) != nullptr) {
    page.OwedToUs(item, "calls on an allowance that are not yet redeemed");
  }
}

}  // namespace

absl::Status CheckAccounts(const Sources& sources, Page& page) {
  ABSL_ASSIGN_OR_RETURN(const auto rows, sources.database.Transact([&](Transaction& sql) {
    return sql.Query(kAccounts, {page.cursor, kPageSize});
  }));
  page.ContinueAfter(rows, "id");
  for (const Row& row : rows) CheckAccount(sources, row, page);
  return absl::OkStatus();
}

}  // namespace tollbox::payment::audit
