#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/postgres/column.h"
#include "libs/json/json.h"
#include "payment-svc/books/audit/audit.h"
#include "payment-svc/books/refunds/refunds.h"

namespace tollbox::payment::audit {
namespace {

using postgres::Row;
using postgres::Transaction;

// One statement, so that a payment, its job and its place in the outbox are of one moment. Of
// those that an earlier audit found closed it takes the day's sample, which also bounds how far it
// reads.
constexpr std::string_view kPayments = R"(
    SELECT charges.*, jobs.id IS NULL AS orphan, jobs.payment_id = charges.id AS current,
           delivered, started_by, lease_until > $3 AS at_work, refunded,
           refunds.amount AS given_back, refunds.reason = 'unused_time' AS for_unused_time,
           refunds.recipient = charges.payer AS to_account,
           EXISTS (SELECT FROM outbox WHERE payment_id = charges.id) AS in_outbox,
           EXISTS (SELECT FROM credits WHERE job_id = jobs.id) AS buys_credit,
           EXISTS (SELECT FROM credits JOIN accounts ON accounts.id = credits.account_id
                   WHERE payment_id = charges.id) AS credited,
           debts.amount AS debt, debts.paid_block AS debt_block,
           CASE WHEN redemptions.state = 'paid' THEN redemptions.reference END AS redeemed_in
    FROM charges LEFT JOIN jobs ON jobs.id = charges.job_id
    LEFT JOIN refunds ON refunds.payment_id = charges.id
    LEFT JOIN debts ON debts.payment_id = charges.id
    LEFT JOIN redemptions ON redemptions.transaction_id = debts.transaction_id
    WHERE charges.id > $1 AND (
      (charges.state = 'paid' AND delivered AND NOT refunded
       AND greatest(charges.paid_at, alive_at, redemptions.sent_at) < $4) IS NOT TRUE
      OR hashtext(charges.id) & 255 = (current_date - date '1970-01-01') & 255)
    ORDER BY charges.id LIMIT $2)";

// A payment, with what the books and the log have around it.
class Charge {
 public:
  Charge(const Row& row, const Logged& logged, Page& page)
      : row_(row),
        payment_(Payment::FromRow(row)),
        item_{"job " + payment_.job_id, payment_.claim.payer, payment_.claim.terms.amount()},
        has_receipt_(logged.contains({"job", payment_.job_id})),
        has_settlement_(logged.contains({"settlement", payment_.claim.id})),
        page_(page) {}

  absl::Status Check(const Rails& rails) {
    const bool paid = payment_.state == State::kPaid;
    if (const std::string_view fault = paid ? FaultOfPaid() : FaultOfUnpaid(); !fault.empty()) {
      page_.Mismatch(item_, fault);
    }
    const DirectRail* rail = rails.Named(payment_.claim.rail);
    if (!IsDraw() && rail == nullptr) {
      page_.Skipped(payment_.claim.rail);
      return absl::OkStatus();
    }
    page_.Checked("payments");
    NoteWhatIsOwed(paid);
    if (!paid || IsDraw()) return absl::OkStatus();
    const bool in_a_transaction = !payment_.reference.empty() && !row_.IsNull("paid_block");
    const DirectRail::Traits& traits = rail->traits();
    if (in_a_transaction && traits.audits_by_transaction &&
        traits.charge.method == payment_.claim.method) {
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(const bool shown,
                          rail->ShowsPayment(payment_, row_.Integer("paid_block")));
    if (!shown) page_.Mismatch(item_, kNotShown);
    return absl::OkStatus();
  }

 private:
  bool IsDebt() const { return payment_.claim.method == kAllowanceMethod; }
  bool IsDraw() const { return IsDebt() || payment_.claim.method == kCreditMethod; }
  // What is left of its price after any refund.
  int64_t Kept() const { return item_.amount - row_.Integer("given_back"); }

  std::string_view FaultOfPaid() const {
    if (row_.Flag("orphan")) return "its payment has no job";
    if (!row_.Flag("current")) return "a payment is paid that is not the job's own";
    if (row_.Flag("delivered") && !has_receipt_) return "it was delivered, but has no receipt";
    if (row_.Flag("refunded") == row_.IsNull("given_back") && !row_.Flag("for_unused_time")) {
      return "its refund is half recorded";
    }
    if (row_.Flag("buys_credit") != row_.Flag("credited"))
      return "its credit or its account is missing";
    if (!FitsItsTerms()) return "its payer or its rail is not the one that its terms name";
    if (IsDebt()) {
      const int64_t debt = row_.Flag("to_account") ? Kept() : item_.amount;
      if (row_.Integer("debt") != debt) return "its debt is not its price";
      if (debt > 0 && (row_.Text("redeemed_in") != payment_.reference ||
                       row_.IsNull("debt_block") != payment_.reference.empty())) {
        return "its debt and its redemption disagree on whether it was paid";
      }
      if (payment_.reference.empty()) return "";
    }
    return has_settlement_ || row_.Flag("in_outbox") ? ""
                                                     : "it is paid, but the log does not say so";
  }

  // The log vouches for the terms, and these columns decide where the money is looked for.
  bool FitsItsTerms() const {
    if (IsDraw()) return true;
    auto details = payment_.claim.terms.details();
    const std::string& rail = payment_.claim.rail;
    return item_.payer == details["payer"] && rail.substr(0, rail.find('/')) == details["network"];
  }

  std::string_view FaultOfUnpaid() const {
    const bool delivered = row_.Flag("current") && row_.Flag("delivered");
    return delivered ? "it was delivered, but is not paid" : "";
  }

  void NoteWhatIsOwed(bool paid) {
    if (!row_.Flag("current") || row_.Flag("at_work") || Kept() <= 0) return;
    // Credit is owed as its account's balance.
    if (row_.Flag("credited")) return;
    const bool ran = has_receipt_ && !row_.Flag("buys_credit");
    const Item rest{item_.subject, item_.payer, Kept()};
    if (row_.Flag("refunded")) {
      if (paid) page_.OwedByUs(rest, "it has no result, and only its unused time went back");
    } else if (paid && !ran && !row_.IsNull("started_by")) {
      page_.OwedByUs(rest, "it started, and has no result: unless one comes, it will be refunded");
    } else if (paid && !ran) {
      page_.OwedByUs(rest,
                     "paid, and never run: the payer may send it again, or you may refund it");
    } else if (paid && !row_.Flag("delivered")) {
      page_.OwedByUs(rest,
                     "paid, and its result was not seen to arrive: the payer may send it again "
                     "until the result expires, or you may refund it");
    } else if (!paid && ran) {
      page_.OwedToUs(item_, absl::StrCat("it ran, and its result is withheld: the payment is ",
                                         NameOf(payment_.state)));
    } else if (payment_.state == State::kQueued || payment_.state == State::kSent) {
      page_.OwedByUs(item_, "nothing has run, and its rail has not said whether the money moved");
    }
  }

  const Row& row_;
  const Payment payment_;
  const Item item_;
  const bool has_receipt_;
  const bool has_settlement_;
  Page& page_;
};

absl::Status CheckRefund(const Sources& sources, const Row& row, const Logged& logged, Page& page) {
  const Refund refund = Refund::FromRow(row);
  const Item item{"job " + refund.job_id, refund.recipient, refund.amount};
  // It waits for a payment that is on its way, and is void if that fails.
  if (row.Flag("unpaid") && refund.credential.empty() && refund.reference.empty()) {
    if (row.Flag("in_doubt")) page.OwedByUs(item, "its refund waits for its payment to arrive");
    return absl::OkStatus();
  }
  const bool is_share = row.Text("reason") == "unused_time" && refund.amount < refund.price;
  if (row.Flag("unpaid") || (refund.amount != refund.price && !is_share)) {
    page.Mismatch(item, "its refund is not what was paid");
  }
  if (!refund.proof_hash.empty() && !logged.contains({"refund", refund.job_id})) {
    page.Mismatch(item, "its refund is not in the log");
  }
  const DirectRail* rail = sources.rails.Named(refund.rail);
  if (!refund.IsToAccount() && rail == nullptr) {
    page.Skipped(refund.rail);
    return absl::OkStatus();
  }
  page.Checked("refunds");
  if (refund.reference.empty()) {
    page.OwedByUs(item, refund.obstacle.empty() ? "its refund is on its way"
                                                : "its refund is owed: " + refund.obstacle);
  }
  if (refund.reference.empty() || refund.IsToAccount()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const bool shown, rail->ShowsRefund(refund));
  if (!shown) page.Mismatch(item, "the books say refunded, but its rail shows no such refund");
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckPayments(const Sources& sources, Page& page) {
  ABSL_ASSIGN_OR_RETURN(const auto rows, sources.database.Transact([&](Transaction& sql) {
    return sql.Query(kPayments, {page.cursor, kPageSize, sources.clock(), page.closed_by});
  }));
  page.ContinueAfter(rows, "id");
  std::vector<std::string> subjects;
  for (const Row& row : rows) subjects.insert(subjects.end(), {row.Text("id"), row.Text("job_id")});
  ABSL_ASSIGN_OR_RETURN(const Logged logged, FindLogged(sources, subjects));
  for (const Row& row : rows) {
    if (!json::Parse(row.Text("details")).value_or(json::Value()).AsObject()) {
      page.Mismatch({.subject = "job " + row.Text("job_id")},
                    "its payment's details are malformed");
      continue;
    }
    ABSL_RETURN_IF_ERROR(Charge(row, logged, page).Check(sources.rails));
  }
  return absl::OkStatus();
}

absl::Status CheckRefunds(const Sources& sources, Page& page) {
  ABSL_ASSIGN_OR_RETURN(const auto rows, sources.database.Transact([&](Transaction& sql) {
    return sql.Query(R"(
        SELECT refunds.*, charges.amount AS price, charges.reference AS paid_in,
               state <> 'paid' AS unpaid, state IN ('queued', 'sent') AS in_doubt
        FROM refunds LEFT JOIN charges ON id = payment_id AND charges.job_id = refunds.job_id
        WHERE payment_id > $1 ORDER BY payment_id LIMIT $2)",
                     {page.cursor, kPageSize});
  }));
  page.ContinueAfter(rows, "payment_id");
  const auto subjects = postgres::Column(rows, [](const Row& row) { return row.Text("job_id"); });
  ABSL_ASSIGN_OR_RETURN(const Logged logged, FindLogged(sources, subjects));
  for (const Row& row : rows) ABSL_RETURN_IF_ERROR(CheckRefund(sources, row, logged, page));
  return absl::OkStatus();
}

}  // namespace tollbox::payment::audit
