#include "payment-svc/records/payment.h"

#include "libs/json/json.h"

namespace tollbox::payment {
namespace {

constexpr std::array<std::string_view, 7> kStateNames = {"held",     "released", "queued", "sent",
                                                         "declined", "paid",     "failed"};

job::v1::Payment TermsOf(const postgres::Row& row) {
  job::v1::Payment terms;
  terms.set_protocol(row.Text("protocol"));
  terms.set_amount(row.Integer("amount"));
  const json::Value details = json::Parse(row.Text("details")).value_or(json::Value());
  // Only an edited row lacks them, and the audit must live to say so.
  if (details.AsObject() == nullptr) return terms;
  for (const auto& [name, value] : *details.AsObject()) {
    (*terms.mutable_details())[name] = value.Text();
  }
  return terms;
}

}  // namespace

std::string_view NameOf(State state) { return kStateNames[static_cast<size_t>(state)]; }

Payment Payment::FromRow(const postgres::Row& row) {
  const auto* const state = std::ranges::find(kStateNames, row.Text("state"));
  const std::string payer = row.Text("payer");
  const bool is_draw = payer.starts_with(kAccountPayerPrefix);
  return {
      .claim = {.id = row.Text("id"),
                .payer = payer,
                .method = row.Text("method"),
                .rail = row.Text("rail"),
                .terms = TermsOf(row),
                .credential = row.Bytes("credential"),
                .expires =
                    row.IsNull("expires_at") ? absl::InfiniteFuture() : row.Time("expires_at"),
                .account_id = is_draw ? payer.substr(kAccountPayerPrefix.size()) : ""},
      .job_id = row.Text("job_id"),
      .idempotency_key = row.Text("idempotency_key"),
      .sender_proof = row.Bytes("sender_proof"),
      .state = static_cast<State>(state - kStateNames.begin()),
      .checked_block = row.Integer("checked_block"),
      .captured_at = row.Time("captured_at"),
      .reference = row.Text("reference"),
      .reason = row.Text("reason"),
      .was_sent = !row.IsNull("transaction_id"),
  };
}

std::optional<Payment> Payment::Find(postgres::Transaction& sql, const std::string& id) {
  return sql.QueryOne("SELECT * FROM charges WHERE id = $1", {id}).transform(FromRow);
}

Refund Refund::FromRow(const postgres::Row& row) {
  return {.job_id = row.Text("job_id"),
          .payment_id = row.Text("payment_id"),
          .amount = row.Integer("amount"),
          .recipient = row.Text("recipient"),
          .rail = row.Text("rail"),
          .ordered = row.Flag("ordered"),
          .credential = row.Bytes("credential"),
          .checked_block = row.Integer("checked_block"),
          .obstacle = row.Text("obstacle"),
          .reference = row.Text("reference"),
          .paid_block = row.Integer("paid_block"),
          .proof_hash = row.Bytes("proof_hash"),
          .created_at = row.Time("created_at"),
          .price = row.Integer("price"),
          .paid_in = row.Text("paid_in")};
}

std::optional<Refund> Refund::Find(postgres::Transaction& sql, const std::string& job_id) {
  return sql
      .QueryOne(R"(
      SELECT refunds.*, charges.amount AS price, charges.reference AS paid_in
      FROM refunds LEFT JOIN charges ON id = payment_id WHERE refunds.job_id = $1)",
                {job_id})
      .transform(FromRow);
}

}  // namespace tollbox::payment
