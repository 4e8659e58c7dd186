#include "payment-svc/rails/stripe/audit.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

namespace tollbox::payment {
namespace {

// The payment that was paid by the intent, or else the one for which it was made.
std::optional<postgres::Row> PaymentOfIntent(postgres::Transaction& sql,
                                             const json::Value& intent) {
  return sql.QueryOne(
      R"(
      SELECT *, (SELECT amount FROM refunds WHERE payment_id = payments.id) AS refunded
      FROM payments WHERE rail = $1 AND (reference = $2 AND paid_block IS NOT NULL OR id = $3)
      ORDER BY reference = $2 DESC LIMIT 1)",
      {kStripeRail, intent["id"].Text(), intent["metadata"]["tollbox_payment"].Text()});
}

void CheckIntent(const json::Value& intent, const std::optional<postgres::Row>& row, absl::Time now,
                 audit::Page& page) {
  const std::string_view id = intent["id"].Text();
  const int64_t returned =
      intent["latest_charge"]["amount_refunded"].AsInteger().value_or(0) * kUnitsPerCent;
  const int64_t kept = intent["amount"].AsInteger().value_or(0) * kUnitsPerCent - returned;
  if (!row) {
    if (kept <= 0) return;
    page.Add(audit::Page::Finding::KIND_UNEXPLAINED, {absl::StrCat("intent ", id), "", kept},
             "a card was charged, and it paid for no job here");
    return;
  }
  const Payment payment = Payment::FromRow(*row);
  const std::string subject = "job " + payment.job_id;
  if (payment.reference == id) {
    if (const int64_t unbooked = returned - row->Integer("refunded"); unbooked > 0) {
      page.OwedToUs({subject, payment.claim.payer, unbooked},
                    "it was refunded in Stripe and not here; `tollbox refund` records that");
    }
    return;
  }
  const bool is_followed = payment.state == State::kQueued || payment.state == State::kSent;
  if (kept <= 0 || (is_followed && now - payment.captured_at <= kStripeKeyLifetime)) return;
  page.OwedByUs({subject, payment.claim.payer, kept},
                absl::StrCat("its card was charged by ", id, ", which the books lack; refund that ",
                             "in Stripe's dashboard"));
}

}  // namespace

absl::Status CheckIntents(const StripeApi& api, const Backend& backend, audit::Page& page) {
  // An intent can succeed well after it was made.
  ABSL_ASSIGN_OR_RETURN(const StripeApi::Listed part,
                        api.ListIntents(page.closed_by - 2 * kStripeKeyLifetime, page.cursor));
  page.next = part.next;
  for (const json::Value& intent : part.items) {
    // The account may well sell other things too.
    if (intent["status"].Text() != "succeeded" || intent["currency"].Text() != "usd" ||
        intent["metadata"]["mpp_challenge_id"].IsNull()) {
      continue;
    }
    page.Checked("intents");
    ABSL_ASSIGN_OR_RETURN(const auto row,
                          backend.database.Transact([&](postgres::Transaction& sql) {
                            return PaymentOfIntent(sql, intent);
                          }));
    CheckIntent(intent, row, backend.clock(), page);
  }
  return absl::OkStatus();
}

}  // namespace tollbox::payment
