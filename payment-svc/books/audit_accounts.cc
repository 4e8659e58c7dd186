#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "libs/evm/dollars.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/books/audit.h"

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
      (SELECT sum(draws.amount - coalesce(refunds.amount, 0))
       FROM draws LEFT JOIN refunds ON payment_id = draws.id
       WHERE account_id = accounts.id AND state = 'paid') AS drawn,
      (SELECT sum(amount) FROM debts WHERE allowance_id = accounts.id AND paid_block IS NULL) AS debt
    FROM accounts LEFT JOIN allowances USING (id) WHERE id > $1 ORDER BY id LIMIT $2)";

constexpr std::string_view kRedemptions = R"(
    SELECT redemptions.*, call_data,
      (SELECT sum(amount) FROM debts WHERE transaction_id = transactions.id) AS debts
    FROM redemptions JOIN transactions ON id = transaction_id
    WHERE state = 'paid' AND transaction_id > $1 ORDER BY transaction_id LIMIT $2)";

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
  if (row.Text("kind") == kCreditMethod) {
    item.amount = row.Integer("bought") - row.Integer("drawn");
    if (item.amount > 0) page.OwedByUs(item, "credit that is not yet spent");
    return;
  }
  item.amount = row.Integer("debt");
  if (item.amount > 0 && sources.witnesses.Covers(row.Text("rail"))) {
    page.OwedToUs(item, "calls on an allowance that are not yet redeemed");
  }
}

absl::Status CheckRedemption(const Sources& sources, const Row& row, Page& page) {
  const Item item{"transaction " + row.Text("reference"), row.Text("wallet"),
                  row.Integer("amount")};
  if (item.amount != row.Integer("debts")) {
    page.Mismatch(item, absl::StrCat("it redeemed ", Dollars(row, "amount"),
                                     ", but its debts come to ", Dollars(row, "debts")));
  }
  if (!sources.witnesses.Covers(row.Text("rail"))) {
    page.Skipped(row.Text("rail"));
    return absl::OkStatus();
  }
  page.Checked("redemptions");
  const Transfer transfer{.from = item.payer,
                          .amount = item.amount,
                          .transaction = row.Text("reference"),
                          .block = row.Integer("sent_block") + 1};
  ABSL_ASSIGN_OR_RETURN(const bool shown,
                        sources.witnesses.ShowsRedemption(transfer, row.Bytes("call_data")));
  if (!shown) page.Mismatch(item, "the books say redeemed, but the chain shows no such transfer");
  return absl::OkStatus();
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

absl::Status CheckRedemptions(const Sources& sources, Page& page) {
  ABSL_ASSIGN_OR_RETURN(const auto rows, sources.database.Transact([&](Transaction& sql) {
    return sql.Query(kRedemptions, {page.cursor.empty() ? "0" : page.cursor, kPageSize});
  }));
  page.ContinueAfter(rows, "transaction_id");
  for (const Row& row : rows) ABSL_RETURN_IF_ERROR(CheckRedemption(sources, row, page));
  return absl::OkStatus();
}

}  // namespace tollbox::payment::audit
