#include "payment-svc/chain/transactions.h"

#include "libs/evm/abi.h"
#include "libs/evm/transaction.h"

namespace tollbox::payment {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

// From a row for each signing, with a transaction's rows together.
std::vector<SentTransaction> TransactionsIn(const std::vector<Row>& rows) {
  std::vector<SentTransaction> found;
  for (const Row& row : rows) {
    if (found.empty() || found.back().id != row.Integer("id")) {
      found.push_back(
          {.id = row.Integer("id"),
           .nonce = row.Integer("nonce"),
           .call = {evm::Address::Parse(row.Text("address")).value(),
                    evm::Address::Parse(row.Text("recipient")).value(), row.Bytes("call_data")},
           .gas_limit = row.Integer("gas_limit")});
    }
    found.back().signings.push_back({row.Text("hash"),
                                     {row.Integer("max_fee"), row.Integer("priority_fee")},
                                     row.Bytes("signed"),
                                     row.Time("signed_at")});
  }
  return found;
}

}  // namespace

Transactions::Transactions(postgres::Database& database, std::string rail, int64_t chain_id,
                           const evm::PrivateKey& key, Clock clock)
    : database_(database),
      rail_(std::move(rail)),
      chain_id_(chain_id),
      key_(key),
      address_(key.address().ToString()),
      clock_(std::move(clock)) {}

SentTransaction Transactions::Add(Transaction& sql, const ContractCall& call, int64_t gas_limit,
                                  const Fees& fees, int64_t mined_count) const {
  const Row added = *sql.QueryOne(
      R"(
      WITH taken AS (
        INSERT INTO gas_keys VALUES ($1, $2, $3::bigint + 1)
        ON CONFLICT (rail, address) DO UPDATE SET next_nonce = greatest(gas_keys.next_nonce, $3) + 1
        RETURNING next_nonce - 1 AS nonce)
      INSERT INTO transactions (rail, address, nonce, recipient, call_data, gas_limit)
      SELECT $1, $2, nonce, $4, $5, $6 FROM taken RETURNING id, nonce)",
      {rail_, address_, mined_count, call.to.ToString(), Bytes{call.data}, gas_limit});
  SentTransaction transaction{.id = added.Integer("id"),
                              .nonce = added.Integer("nonce"),
                              .call = {key_.address(), call.to, call.data},
                              .gas_limit = gas_limit};
  transaction.signings.push_back(Sign(sql, transaction, fees));
  return transaction;
}

absl::StatusOr<Signing> Transactions::SignAgain(const SentTransaction& transaction,
                                                const Fees& fees) const {
  return database_.Transact([&](Transaction& sql) { return Sign(sql, transaction, fees); });
}

Signing Transactions::Sign(Transaction& sql, const SentTransaction& transaction,
                           const Fees& fees) const {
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

absl::StatusOr<std::vector<SentTransaction>> Transactions::Find(
    const std::vector<int64_t>& ids) const {
  return database_.LookUp([&](Transaction& sql) {
    return TransactionsIn(sql.Query(R"(
        SELECT * FROM transactions JOIN transaction_attempts ON transaction_id = id
        WHERE id = ANY($1) ORDER BY address, nonce, max_fee DESC)",
                                    {ids}));
  });
}

absl::StatusOr<std::vector<SentTransaction>> Transactions::Open(const evm::Address& key) const {
  return database_.LookUp([&](Transaction& sql) {
    return TransactionsIn(sql.Query(R"(
        SELECT * FROM transactions JOIN transaction_attempts ON transaction_id = id
        WHERE rail = $1 AND address = $2 AND open ORDER BY nonce, max_fee DESC)",
                                    {rail_, key.ToString()}));
  });
}

absl::StatusOr<std::vector<evm::Address>> Transactions::EarlierKeys() const {
  return database_.Transact([&](Transaction& sql) {
    std::vector<evm::Address> keys;
    for (const Row& row : sql.Query(
             "SELECT DISTINCT address FROM transactions WHERE rail = $1 AND address <> $2 AND open",
             {rail_, address_})) {
      keys.push_back(evm::Address::Parse(row.Text("address")).value());
    }
    return keys;
  });
}

absl::StatusOr<bool> Transactions::AnyHolds(const std::string& call_data,
                                            int64_t first_nonce) const {
  return database_.LookUp([&](Transaction& sql) {
    return sql
        .QueryOne(R"(
        SELECT FROM transactions
        WHERE rail = $1 AND address = $2 AND nonce >= $3 AND position($4::bytea IN call_data) > 0
        LIMIT 1)",
                  {rail_, address_, first_nonce, Bytes{call_data}})
        .has_value();
  });
}

absl::Status Transactions::CloseBelow(const evm::Address& key, int64_t nonce) const {
  return database_.Transact([&](Transaction& sql) {
    sql.Execute(R"(
        UPDATE transactions SET open = false
        WHERE rail = $1 AND address = $2 AND nonce < $3 AND open)",
                {rail_, key.ToString(), nonce});
  });
}

absl::Status Transactions::ReopenFrom(int64_t nonce) const {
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
