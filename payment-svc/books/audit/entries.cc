#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "libs/json/json.h"
#include "payment-svc/books/audit/audit.h"
#include "payment-svc/books/refunds/refunds.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment::audit {
namespace {

using postgres::Row;
using postgres::Transaction;

// The payment that it names may since have failed, and been replaced by another.
std::string FaultOfReceipt(Transaction& sql, const json::Value& entry, const std::string& job_id) {
  if (entry["jobId"].Text() != job_id) return "is filed under another job";
  if (entry["payment"]["amount"].Text() == "0") return "";
  if (!IsJobId(job_id)) return "names no job of the books";
  for (const Row& row : sql.Query(R"(
      SELECT * FROM charges WHERE id = ANY(ARRAY(
        SELECT id FROM payments WHERE job_id = $1 UNION SELECT payment_id FROM jobs WHERE id = $1)))",
                                  {job_id})) {
    if (SameTerms(entry["payment"], row)) return "";
  }
  return "names a payment that the books do not have";
}

std::string FaultOfSettlement(Transaction& sql, const json::Value& entry, const std::string& id) {
  const std::optional<Row> row = sql.QueryOne("SELECT * FROM charges WHERE id = $1", {id});
  if (!row) return "is for a payment that the books do not have";
  if (row->Text("state") != "paid") return "is for a payment that is " + row->Text("state");
  if (!SameTerms(entry["payment"], *row)) return "has other terms than the books";
  if (entry["reference"].Text() != row->Text("reference")) {
    return "has another reference than the books";
  }
  return entry["jobIds"] == json::Array{row->Text("job_id")} ? ""
                                                             : "is for another job in the books";
}

std::string FaultOfRefund(Transaction& sql, const json::Value& entry, const std::string& job_id) {
  const std::optional<Refund> refund = IsJobId(job_id) ? Refund::Find(sql, job_id) : std::nullopt;
  if (!refund) return "is not in the books";
  const bool same = entry["jobId"].Text() == job_id &&
                    entry["amount"].Text() == absl::StrCat(refund->amount) &&
                    entry["recipient"].Text() == refund->recipient &&
                    entry["reference"].Text() == refund->reference;
  return same ? "" : "differs from the books";
}

// Empty if there is none.
std::string FaultOf(Transaction& sql, const json::Value& entry,
                    const ledger::v1::LogEntry& stored) {
  const std::string& kind = stored.kind();
  if (entry["kind"].Text() != kind) return "is filed under another kind";
  if (kind == "job") return FaultOfReceipt(sql, entry, stored.subject());
  if (kind == "settlement") return FaultOfSettlement(sql, entry, stored.subject());
  return kind == "refund" ? FaultOfRefund(sql, entry, stored.subject()) : "";
}

Item ItemOf(const json::Value& entry, const ledger::v1::LogEntry& stored) {
  const json::Array* jobs = entry["jobIds"].AsArray();
  const std::string_view job =
      jobs && !jobs->empty() ? jobs->front().Text() : entry["jobId"].Text();
  return {
      .subject = job.empty() ? absl::StrCat("entry ", stored.index()) : absl::StrCat("job ", job),
      .payer = std::string(entry["payment"]["payer"].Text())};
}

}  // namespace

// The row may have been edited, so none of it is assumed to be well formed.
bool SameTerms(const json::Value& logged, const Row& row) {
  json::Value terms = json::Parse(row.Text("details")).value_or(json::Value());
  if (!terms.AsObject()) return false;
  terms.Set("protocol", row.Text("protocol"));
  terms.Set("amount", row.Text("amount"));
  return json::Canonical(terms) == json::Canonical(logged);
}

absl::Status CheckEntries(const Sources& sources, Page& page) {
  ledger::v1::ReadLogRequest request;
  if (int64_t start = 0; absl::SimpleAtoi(page.cursor, &start)) request.set_start(start);
  ABSL_ASSIGN_OR_RETURN(const auto log, SyncWait(sources.ledger.Call<ledger::v1::ReadLogResponse>(
                                            request, kLedgerTimeout)));
  if (log.more()) page.next = absl::StrCat(log.entries().rbegin()->index() + 1);

  return sources.database.Transact([&](Transaction& sql) {
    page.found.Clear();
    for (const ledger::v1::LogEntry& stored : log.entries()) {
      const json::Value entry = json::Parse(stored.text()).value_or(json::Value());
      const std::string fault = FaultOf(sql, entry, stored);
      if (fault.empty()) continue;
      page.Mismatch(ItemOf(entry, stored),
                    absl::StrCat("entry ", stored.index(), ", a ", stored.kind(), ", ", fault));
    }
  });
}

}  // namespace tollbox::payment::audit
