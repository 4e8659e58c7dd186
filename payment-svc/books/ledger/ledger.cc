#include "payment-svc/books/ledger/ledger.h"

#include <absl/status/status_macros.h>

#include "common/async/cork.h"
#include "common/async/when.h"
#include "common/telemetry/log.h"
#include "libs/json/json.h"
#include "payment-svc/records/payment.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment {
namespace {

constexpr size_t kBatchSize = 256;

Task<absl::Status> Append(const rpc::Client& ledger, Payment payment) {
  ledger::v1::AppendSettlementRequest request;
  request.set_payment_id(payment.claim.id);
  request.add_job_ids(payment.job_id);
  *request.mutable_payment() = payment.claim.terms;
  request.set_reference(payment.reference);
  co_return (co_await ledger.Call<ledger::v1::AppendSettlementResponse>(request, absl::Seconds(10)))
      .status();
}

Task<absl::Status> Uncork(std::optional<Cork>& cork) {
  cork.reset();
  co_return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ReceiptTerms> AskForReceiptTerms(const rpc::Client& ledger,
                                                const std::vector<std::string>& job_ids) {
  ledger::v1::FindEntriesRequest request;
  request.mutable_subjects()->Assign(job_ids.begin(), job_ids.end());
  ABSL_ASSIGN_OR_RETURN(const auto found, SyncWait(ledger.Call<ledger::v1::FindEntriesResponse>(
                                              request, absl::Seconds(3))));
  ReceiptTerms terms;
  for (const ledger::v1::LogEntry& entry : found.entries()) {
    if (entry.kind() != "job") continue;
    terms[entry.subject()] = json::Parse(entry.text()).value_or(json::Value())["payment"];
  }
  return terms;
}

Outbox::Outbox(postgres::Database& database, const rpc::Peer& ledger)
    : database_(database), ledger_(ledger), loop_([this] { return Step(); }) {}

absl::Duration Outbox::Step() {
  const absl::Status carried = Carry();
  if (carried.ok()) return cursor_.empty() ? absl::Milliseconds(250) : absl::ZeroDuration();
  log::Warning("settlements are waiting for the ledger", {{"cause", carried}});
  return absl::Seconds(1);
}

absl::Status Outbox::Carry() {
  ABSL_ASSIGN_OR_RETURN(const auto rows, database_.LookUp([&](postgres::Transaction& sql) {
    return sql.Query(R"(
        SELECT *, max(id) OVER () AS last FROM charges WHERE id = ANY(ARRAY(
          SELECT payment_id FROM outbox WHERE payment_id > $1 ORDER BY payment_id LIMIT $2))
        ORDER BY paid_at)",
                     {cursor_, kBatchSize});
  }));
  cursor_ = rows.size() == kBatchSize ? rows.front().Text("last") : "";
  if (rows.empty()) return absl::OkStatus();

  // Sent together, so that they share a commit in the ledger.
  std::optional<Cork> cork(std::in_place);
  std::vector<Task<absl::Status>> appends;
  for (const postgres::Row& row : rows) appends.push_back(Append(ledger_, Payment::FromRow(row)));
  appends.push_back(Uncork(cork));
  const std::vector<absl::Status> results = SyncWait(WhenAll(std::move(appends)));

  absl::Status status;
  std::vector<std::string> carried;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (results[i].ok()) carried.push_back(rows[i].Text("id"));
    status.Update(results[i]);
  }
  status.Update(database_.TransactByKey([&](postgres::Transaction& sql) {
    sql.Execute("DELETE FROM outbox WHERE payment_id = ANY($1)", {carried});
  }));
  return status;
}

}  // namespace tollbox::payment
