#include "payment-svc/records/draw_store.h"

#include <absl/strings/str_cat.h>

#include "common/postgres/column.h"

namespace tollbox::payment {

// The view `charges` gives a draw the same form.
Claim DrawClaim(std::string id, const std::string& account_id, const std::string& wallet,
                int64_t amount) {
  Claim claim{.id = std::move(id),
              .payer = absl::StrCat(kAccountPayerPrefix, account_id),
              .method = std::string(wallet.empty() ? kCreditMethod : kAllowanceMethod),
              .account_id = account_id};
  claim.terms.set_protocol(wallet.empty() ? "credit" : "erc7710");
  claim.terms.set_amount(amount);
  claim.terms.mutable_details()->insert({"account", account_id});
  if (!wallet.empty()) claim.terms.mutable_details()->insert({"payer", wallet});
  return claim;
}

// `state || ''` keeps a plan from reading the whole index of draws by account and state.
namespace draw_store {

using postgres::Column;
using postgres::Transaction;

void Hold(Transaction& sql, std::span<const PlacedOrder> orders) {
  if (orders.empty()) return;
  const auto claims = orders | std::views::transform(&Order::claim);
  const auto wallet = [](const Claim& claim) {
    return claim.method == kAllowanceMethod ? claim.terms.details().at("payer") : "";
  };
  sql.Execute(R"(
      INSERT INTO draws (id, job_id, account_id, wallet, amount, state)
      SELECT *, 'held' FROM unnest($1::text[], $2::uuid[], $3::text[], $4::text[], $5::bigint[])
      ON CONFLICT (id) DO UPDATE SET state = 'held')",
              {Column(claims, &Claim::id), Column(orders, &PlacedOrder::job_id),
               Column(claims, &Claim::account_id), Column(claims, wallet),
               Column(claims, [](const Claim& claim) { return claim.terms.amount(); })});
}

void Release(Transaction& sql, const std::vector<std::string>& ids) {
  if (ids.empty()) return;
  sql.Execute("UPDATE draws SET state = 'released' WHERE id = ANY($1) AND state || '' = 'held'",
              {ids});
}

std::vector<Payment> Capture(Transaction& sql, const std::vector<std::string>& ids,
                             absl::Time now) {
  std::vector<Payment> paid;
  if (ids.empty()) return paid;
  for (const postgres::Row& row : sql.Query(R"(
      WITH paid AS (
        UPDATE draws SET state = 'paid', paid_at = $2,
                         reference = CASE wallet WHEN '' THEN 'account:' || account_id ELSE '' END
        WHERE id = ANY($1) AND state || '' = 'held' RETURNING *),
      posted AS (INSERT INTO outbox SELECT id FROM paid WHERE reference <> '')
      SELECT * FROM paid)",
                                            {ids, now})) {
    paid.push_back({.claim = DrawClaim(row.Text("id"), row.Text("account_id"), row.Text("wallet"),
                                       row.Integer("amount")),
                    .job_id = row.Text("job_id"),
                    .state = State::kPaid,
                    .captured_at = now});
  }
  return paid;
}

void Settle(Transaction& sql, const std::vector<std::string>& ids, const std::string& reference) {
  sql.Execute(R"(
      WITH settled AS (UPDATE draws SET reference = $2 WHERE id = ANY($1))
      INSERT INTO outbox SELECT unnest($1::text[]))",
              {ids, reference});
}

bool DeleteUnspent(Transaction& sql, const std::string& id) {
  return sql.Execute("DELETE FROM draws WHERE id = $1 AND state = 'released'", {id}) > 0;
}

}  // namespace draw_store
}  // namespace tollbox::payment
