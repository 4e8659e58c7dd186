#include "ledger-svc/index/retention.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

namespace tollbox::ledger::retention {
namespace {

constexpr int kRowsPerPage = 2000;

// A refund counts against the rail of its job's settlement, or else of its receipt. So a settlement
// stays if its job was refunded, or has no receipt and still may be.
constexpr char kSumUpSettlements[] = R"(
    WITH gone AS (
      DELETE FROM settlements WHERE time > $1 AND time <= $2 AND NOT EXISTS (
        SELECT FROM settled_jobs WHERE payment_id = settlements.payment_id
          AND (SELECT bool_or(kind = 'job') AND NOT bool_or(kind = 'refund')
               FROM entries WHERE subject = job_id) IS NOT TRUE
        OFFSET 0)
      RETURNING *),
    unlinked AS (
      DELETE FROM settled_jobs WHERE payment_id = ANY(ARRAY(SELECT payment_id FROM gone))),
    summed AS (
      INSERT INTO pruned_revenue AS sums
      SELECT time::date, protocol, coalesce(network, ''), count(*), sum(amount)
      FROM gone GROUP BY 1, 2, 3
      ON CONFLICT (day, protocol, network) DO UPDATE
      SET payments = sums.payments + excluded.payments, received = sums.received + excluded.received)
    SELECT count(*) FROM gone)";

// Where a page that starts after `from` ends. Some rows stay, so pages go by time.
absl::Time EndOfPage(postgres::Transaction& transaction, absl::Time from, absl::Time before) {
  return transaction
      .QueryOne(R"(
      SELECT least($2::timestamptz,
        (SELECT time FROM jobs WHERE time > $1 ORDER BY time OFFSET $3 LIMIT 1),
        (SELECT time FROM events WHERE time > $1 ORDER BY time OFFSET $3 LIMIT 1),
        (SELECT time FROM settlements WHERE time > $1 ORDER BY time OFFSET $3 LIMIT 1)) AS until)",
                {from, before, kRowsPerPage})
      ->Time("until");
}

}  // namespace

int64_t ExpireAnonymous(postgres::Transaction& transaction, absl::Time before, int64_t most) {
  const int64_t jobs = transaction.Execute(R"(
      DELETE FROM jobs WHERE job_id = ANY(ARRAY(
        SELECT job_id FROM jobs WHERE time <= $1 AND key_id IS NULL AND amount = 0
        ORDER BY time LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                                           {before, most});
  return jobs + transaction.Execute(R"(
      DELETE FROM events WHERE entry_index = ANY(ARRAY(
        SELECT entry_index FROM events
        WHERE time <= $1 AND key_id IS NULL AND (kind = 'denial' OR kind = 'fault' AND payer IS NULL)
        ORDER BY time LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                                    {before, most});
}

absl::StatusOr<history::v1::PruneHistoryResponse> Prune(
    postgres::Transaction& transaction, const history::v1::PruneHistoryRequest& request) {
  int64_t micros = 0;
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &micros)) {
    return absl::InvalidArgumentError("page_token must be the one that the last page gave");
  }
  const absl::Time from = absl::FromUnixMicros(micros);
  const absl::Time before = absl::FromUnixSeconds(request.before().seconds());
  const absl::Time until = EndOfPage(transaction, from, before);

  int64_t deleted = transaction.QueryOne(kSumUpSettlements, {from, until})->Integer("count");
  deleted += transaction.Execute("DELETE FROM jobs WHERE time > $1 AND time <= $2", {from, until});
  // What administrators did is kept.
  deleted += transaction.Execute(
      "DELETE FROM events WHERE time > $1 AND time <= $2 AND kind <> 'admin'", {from, until});

  history::v1::PruneHistoryResponse response;
  response.set_deleted(deleted);
  if (until < before) response.set_next_page_token(absl::StrCat(absl::ToUnixMicros(until)));
  return response;
}

}  // namespace tollbox::ledger::retention
