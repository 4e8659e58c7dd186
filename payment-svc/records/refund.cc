#include "payment-svc/records/refund.h"

namespace tollbox::payment {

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
