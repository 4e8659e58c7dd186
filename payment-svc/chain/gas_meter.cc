#include "payment-svc/chain/gas_meter.h"

#include <absl/status/status_macros.h>

#include <ranges>
#include <utility>

#include "common/postgres/column.h"
#include "common/telemetry/log.h"

namespace tollbox::payment {
namespace {

// A transaction with no receipt after this long lost its nonce to another, and cost nothing.
constexpr absl::Duration kReceiptPatience = absl::Hours(1);

// Within the years that PostgreSQL reads.
absl::Time BoundOfPeriod(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(std::clamp<int64_t>(time.seconds(), 0, 253'370'764'800));
}

}  // namespace

GasMeter::GasMeter(const ChainSettings& settings, const Node& node,
                   const Transactions& transactions, postgres::Database& database,
                   telemetry::Registry& metrics, Clock clock)
    : settings_(settings),
      node_(node),
      transactions_(transactions),
      database_(database),
      clock_(std::move(clock)),
      ether_total_(metrics.GetCounter("tollbox_payment_gas_spent_ether_total",
                                      "What the gas wallet's transactions have cost.")),
      dollars_total_(metrics.GetCounter("tollbox_payment_gas_spent_dollars_total",
                                        "The same, at the configured price of ether.")),
      loop_([this] { return Step(); }) {}

void GasMeter::Note(int64_t transaction_id, const Receipt& receipt) {
  const absl::MutexLock lock(mutex_);
  noted_[transaction_id] = receipt.fee;
}

absl::Duration GasMeter::Step() {
  FeesPaid noted;
  {
    const absl::MutexLock lock(mutex_);
    noted.swap(noted_);
  }
  absl::Status status = Record(noted);
  if (status.ok()) status = CatchUp();
  if (!status.ok()) log::Warning("cannot count the gas that was spent", {{"cause", status}});
  return absl::Seconds(2);
}

absl::Status GasMeter::CatchUp() {
  ABSL_ASSIGN_OR_RETURN(const auto ids, database_.LookUp([&](postgres::Transaction& sql) {
    const std::vector<postgres::Row> rows = sql.Query(R"(
        SELECT id FROM transactions WHERE rail = $1 AND NOT metered AND NOT open
        ORDER BY id DESC LIMIT 64)",
                                                      {settings_.Name()});
    return postgres::Column(rows, [](const postgres::Row& row) { return row.Integer("id"); });
  }));
  if (ids.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<SentTransaction> over, transactions_.Find(ids));
  FeesPaid fees;
  for (const SentTransaction& transaction : over) {
    if (clock_() - transaction.signings.front().time > kReceiptPatience) fees[transaction.id] = 0;
    for (const Signing& signing : transaction.signings) {
      ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt, node_.GetReceipt(signing.hash));
      if (!receipt) continue;
      fees[transaction.id] = receipt->fee;
      break;
    }
  }
  return Record(fees);
}

absl::Status GasMeter::Record(const FeesPaid& fees) {
  if (fees.empty()) return absl::OkStatus();
  const std::vector<int64_t> ids(std::from_range, std::views::keys(fees));
  const std::vector<int64_t> wei(std::from_range, std::views::values(fees));
  // It waits for no sender. What it skips, CatchUp finds.
  ABSL_ASSIGN_OR_RETURN(const int64_t gwei, database_.Transact([&](postgres::Transaction& sql) {
    return sql
        .QueryOne(R"(
        WITH counted AS (
          UPDATE transactions SET metered = true WHERE id = ANY(ARRAY(
            SELECT id FROM transactions WHERE id = ANY($1) AND NOT metered
            FOR NO KEY UPDATE SKIP LOCKED))
          RETURNING id),
        total AS (
          SELECT sum(wei) AS wei
          FROM unnest($1::bigint[], $2::bigint[]) AS fees (id, wei) JOIN counted USING (id)),
        added AS (
          INSERT INTO gas_spent
          SELECT date_trunc('minute', $3::timestamptz), $4, wei, wei * $5::bigint / 1e12
          FROM total WHERE wei > 0
          ON CONFLICT (minute, rail) DO UPDATE
          SET wei = gas_spent.wei + excluded.wei, amount = gas_spent.amount + excluded.amount)
        SELECT (wei / 1e9)::bigint AS gwei FROM total)",
                  {ids, wei, clock_(), settings_.Name(), settings_.ether_dollars})
        ->Integer("gwei");
  }));
  const double ether = static_cast<double>(gwei) / 1e9;
  ether_total_.Increment(ether);
  dollars_total_.Increment(ether * static_cast<double>(settings_.ether_dollars));
  return absl::OkStatus();
}

books::v1::GetGasSpentResponse ReadGasSpent(postgres::Transaction& sql,
                                            const books::v1::GetGasSpentRequest& request) {
  books::v1::GetGasSpentResponse response;
  for (const postgres::Row& row :
       sql.Query(R"(
      SELECT (minute AT TIME ZONE 'UTC')::date::text AS day, split_part(rail, '/', 1) AS network,
             (sum(wei) / 1e9)::bigint AS gwei, sum(amount)::bigint AS amount
      FROM gas_spent WHERE minute >= date_trunc('minute', $1::timestamptz) AND minute < $2
      GROUP BY 1, 2 ORDER BY 1, 2)",
                 {BoundOfPeriod(request.since()),
                  request.has_until() ? BoundOfPeriod(request.until()) : absl::InfiniteFuture()})) {
    books::v1::GasSpent& spent = *response.add_rows();
    spent.set_day(row.Text("day"));
    spent.set_network(row.Text("network"));
    spent.set_gwei(row.Integer("gwei"));
    spent.set_amount(row.Integer("amount"));
  }
  return response;
}

}  // namespace tollbox::payment
