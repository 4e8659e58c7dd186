#include "payment-svc/settler/transactions.h"

#include "libs/evm/abi.h"
#include "libs/evm/transaction.h"

namespace tollbox::payment {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

Transactions::Transactions(postgres::Database& database, std::string rail, int64_t chain_id,
                           const evm::PrivateKey& key, Clock clock)
    : database_(database),
      rail_(std::move(rail)),
      chain_id_(chain_id),
      key_(key),
      address_(key.address().ToString()),
      clock_(std::move(clock)) {}

absl::StatusOr<std::optional<OpenTransaction>> Transactions::Begin(
    const std::vector<std::string>& payment_ids, const ContractCall& call, int64_t gas_limit,
    const Fees& fees, int64_t mined_count) {
  return database_.TransactByKey([&](Transaction& sql) {
    return AddFor(sql, payment_ids, call, gas_limit, fees, mined_count);
  });
}

OpenTransaction Transactions::Add(Transaction& sql, const ContractCall& call, int64_t gas_limit,
                                  const Fees& fees, int64_t mined_count) {
  return AddFor(sql, {}, call, gas_limit, fees, mined_count).value();
}

std::optional<OpenTransaction> Transactions::AddFor(Transaction& sql,
                                                    const std::vector<std::string>& payment_ids,
                                                    const ContractCall& call, int64_t gas_limit,
                                                    const Fees& fees, int64_t mined_count) {
  // Should it stick, its payments may expire or be submitted by someone else.
  const absl::Time next_look = clock_() + absl::Seconds(5);
  const std::optional<Row> added = sql.QueryOne(
      R"(
      WITH queued AS (
        SELECT FROM payments WHERE id = ANY($7) AND state = $8 ORDER BY id FOR NO KEY UPDATE),
      taken AS (
        INSERT INTO gas_keys SELECT $1, $2, $3::bigint + 1
        WHERE (SELECT count(*) FROM queued) = cardinality($7)
        ON CONFLICT (rail, address) DO UPDATE SET next_nonce = greatest(gas_keys.next_nonce, $3) + 1
        RETURNING next_nonce - 1 AS nonce),
      added AS (
        INSERT INTO transactions (rail, address, nonce, recipient, call_data, gas_limit)
        SELECT $1, $2, nonce, $4, $5, $6 FROM taken RETURNING id, nonce),
      sent AS (
        UPDATE payments SET state = 'sent', transaction_id = added.id, due_at = $9
        FROM added WHERE payments.id = ANY($7))
      SELECT * FROM added)",
      {rail_, address_, mined_count, call.to.ToString(), Bytes{call.data}, gas_limit, payment_ids,
       NameOf(State::kQueued), next_look});
  if (!added) return std::nullopt;
  OpenTransaction transaction{.id = added->Integer("id"),
                              .nonce = added->Integer("nonce"),
                              .call = call,
                              .gas_limit = gas_limit};
  transaction.signings.push_back(Sign(sql, transaction, fees));
  return transaction;
}

absl::StatusOr<Signing> Transactions::SignAgain(const OpenTransaction& transaction,
                                                const Fees& fees) {
  return database_.Transact([&](Transaction& sql) { return Sign(sql, transaction, fees); });
}

Signing Transactions::Sign(Transaction& sql, const OpenTransaction& transaction, const Fees& fees) {
  const std::string bytes = evm::Transaction{.chain_id = chain_id_,
                                             .nonce = transaction.nonce,
                                             .max_priority_fee = fees.priority,
                                             .max_fee = fees.max,
                                             .gas_limit = transaction.gas_limit,
                                             .to = transaction.call.to,
                                             .data = transaction.call.data}
                                .Sign(key_);
  Signing signing{evm::Hash(bytes).ToHex(), fees, bytes, clock_()};
  sql.Execute(
      "INSERT INTO transaction_attempts VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
      {transaction.id, signing.hash, fees.max, fees.priority, Bytes{bytes}, signing.time});
  return signing;
}

absl::StatusOr<std::vector<OpenTransaction>> Transactions::Open() {
  return database_.LookUp([&](Transaction& sql) {
    std::vector<OpenTransaction> open;
    for (const Row& row : sql.Query(R"(
        SELECT * FROM transactions JOIN transaction_attempts ON transaction_id = id
        WHERE rail = $1 AND address = $2 AND open ORDER BY nonce, max_fee DESC)",
                                    {rail_, address_})) {
      if (open.empty() || open.back().id != row.Integer("id")) {
        open.push_back({.id = row.Integer("id"),
                        .nonce = row.Integer("nonce"),
                        .call = {key_.address(), evm::Address::Parse(row.Text("recipient")).value(),
                                 row.Bytes("call_data")},
                        .gas_limit = row.Integer("gas_limit")});
      }
      open.back().signings.push_back({row.Text("hash"),
                                      {row.Integer("max_fee"), row.Integer("priority_fee")},
                                      row.Bytes("signed"),
                                      row.Time("signed_at")});
    }
    return open;
  });
}

absl::StatusOr<std::vector<Payment>> Transactions::PaymentsOf(const OpenTransaction& transaction) {
  return database_.LookUp([&](Transaction& sql) {
    const std::vector<Row> rows = sql.Query(
        "SELECT * FROM payments WHERE transaction_id = $1 AND state = 'sent'", {transaction.id});
    return std::vector(std::from_range, rows | std::views::transform(Payment::FromRow));
  });
}

absl::Status Transactions::Close(const OpenTransaction& transaction) {
  return database_.TransactByKey([&](Transaction& sql) {
    // If a crash undoes this, the transaction is concluded again.
    sql.Execute(R"(
        WITH closed AS (UPDATE transactions SET open = false WHERE id = $1),
             requeued AS (UPDATE payments SET state = 'queued', due_at = $2
                          WHERE transaction_id = $1 AND state = 'sent')
        SELECT set_config('synchronous_commit', 'off', true))",
                {transaction.id, clock_()});
  });
}

absl::Status Transactions::ReopenFrom(int64_t nonce) {
  return database_.Transact([&](Transaction& sql) {
    // Their age starts anew, so that each is first sent again as it was, under the same hash.
    sql.Execute(R"(
        WITH reopened AS (
          UPDATE transactions SET open = true
          WHERE rail = $1 AND address = $2 AND nonce >= $3 AND NOT open RETURNING id)
        UPDATE transaction_attempts SET signed_at = $4 FROM reopened WHERE transaction_id = id)",
                {rail_, address_, nonce, clock_()});
  });
}

}  // namespace tollbox::payment
