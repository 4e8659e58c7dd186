#include "payment-svc/books/audit/audit.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "payment-svc/books/refunds/refunds.h"
#include "payment-svc/records/pruned_jobs.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment::audit {
namespace {

using postgres::Row;
using postgres::Transaction;

// Of an audit with the one that it goes on from. It covers replicas' clocks, and reorganizations.
constexpr absl::Duration kOverlap = absl::Hours(1);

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
  return pruned_jobs::HasJob(sql, job_id) ? "" : "names a payment that the books do not have";
}

bool WasPruned(Transaction& sql, const json::Value& settlement) {
  const json::Array* jobs = settlement["jobIds"].AsArray();
  return jobs != nullptr && jobs->size() == 1 && IsJobId(jobs->front().Text()) &&
         pruned_jobs::HasJob(sql, std::string(jobs->front().Text()));
}

std::string FaultOfSettlement(Transaction& sql, const json::Value& entry, const std::string& id) {
  const std::optional<Row> row = sql.QueryOne("SELECT * FROM charges WHERE id = $1", {id});
  if (!row) return WasPruned(sql, entry) ? "" : "is for a payment that the books do not have";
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

// One statement, so that totals and sums are of one moment.
constexpr std::string_view kAccounts = R"(
    SELECT accounts.*, allowances.rail,
      (SELECT sum(amount) FROM credits
       JOIN payments ON payments.id = credits.payment_id JOIN jobs ON jobs.id = credits.job_id
       WHERE credits.account_id = accounts.id AND state = 'paid' AND NOT refunded) AS bought,
      (SELECT sum(amount) FROM credits JOIN payments ON payments.id = credits.payment_id
       WHERE credits.account_id = accounts.id AND credits.frozen) AS undone,
      (SELECT accounts.pruned + coalesce(sum(draws.amount - coalesce(refunds.amount, 0)), 0)
       FROM draws LEFT JOIN refunds ON payment_id = draws.id
       WHERE account_id = accounts.id AND state = 'paid') AS drawn,
      (SELECT sum(amount) FROM debts WHERE allowance_id = accounts.id AND paid_block IS NULL) AS debt
    FROM accounts LEFT JOIN allowances USING (id) WHERE id > $1 ORDER BY id LIMIT $2)";

std::string Dollars(const Row& row, const char* column) {
  return "$" + evm::FormatDollars(row.Integer(column));
}

void CheckAccount(const Sources& sources, const Row& row, Page& page) {
  Item item{.subject = "account " + row.Text("id"), .payer = row.Text("owner")};
  page.Checked("accounts");
  if (row.Integer("credited") != row.Integer("bought")) {
    page.Mismatch(item, absl::StrCat("it was credited ", Dollars(row, "credited"), ", but ",
                                     Dollars(row, "bought"), " was bought"));
  }
  if (row.Integer("spent") != row.Integer("drawn")) {
    page.Mismatch(item, absl::StrCat("it has spent ", Dollars(row, "spent"),
                                     ", but its jobs come to ", Dollars(row, "drawn")));
  }
  if (row.Integer("frozen") != row.Integer("undone")) {
    page.Mismatch(item, absl::StrCat(Dollars(row, "frozen"), " of it is frozen, but ",
                                     Dollars(row, "undone"), " of its purchases were undone"));
  }
  if (row.Text("kind") == kCreditMethod) {
    const int64_t balance = row.Integer("bought") - row.Integer("undone") - row.Integer("drawn");
    item.amount = balance;
    if (balance > 0) page.OwedByUs(item, "credit that is not yet spent");
    if (row.Integer("undone") == 0) return;
    item.amount = std::max<int64_t>(-balance, 0);
    page.OwedToUs(item, absl::StrCat(Dollars(row, "undone"),
                                     " of its credit is frozen, since the payment for it was "
                                     "undone; this much of that was spent"));
    return;
  }
  item.amount = row.Integer("debt");
  if (item.amount > 0 && sources.rails.Named(row.Text("rail")) != nullptr) {
    page.OwedToUs(item, "calls on an allowance that are not yet redeemed");
  }
}

}  // namespace

absl::StatusOr<books::v1::ReconcileResponse> Reconcile(const Sources& sources,
                                                       const books::v1::ReconcileRequest& request) {
  std::vector<Pass> passes;
  for (const auto check : {CheckEntries, CheckPayments, CheckRefunds, CheckAccounts}) {
    passes.emplace_back(std::bind_front(check, std::cref(sources)));
  }
  for (const auto& rail : sources.rails.all()) passes.append_range(rail->AuditPasses());

  const std::pair<std::string, std::string> token =
      absl::StrSplit(request.page_token(), absl::MaxSplits(':', 1));
  size_t pass = 0;
  if ((!token.first.empty() && !absl::SimpleAtoi(token.first, &pass)) || pass >= passes.size()) {
    return absl::InvalidArgumentError("page_token must be empty, or an earlier reply's");
  }
  Page page{.cursor = token.second, .from_block = request.from_block(), .since = request.since()};
  const absl::Time now = sources.clock();
  if (request.since().has_time()) {
    const absl::Time began = absl::FromUnixSeconds(request.since().time().seconds());
    page.closed_by = std::clamp(began - kOverlap, absl::UnixEpoch(), now);
  }
  ABSL_RETURN_IF_ERROR(passes[pass](page));
  if (request.page_token().empty()) {
    page.found.mutable_reached()->mutable_time()->set_seconds(absl::ToUnixSeconds(now));
  }
  if (page.next.empty()) ++pass;
  if (pass < passes.size()) page.found.set_next_page_token(absl::StrCat(pass, ":", page.next));
  return std::move(page.found);
}

absl::StatusOr<Logged> FindLogged(const Sources& sources,
                                  const std::vector<std::string>& subjects) {
  ledger::v1::FindEntriesRequest request;
  request.mutable_subjects()->Assign(subjects.begin(), subjects.end());
  ABSL_ASSIGN_OR_RETURN(
      const auto found,
      SyncWait(sources.ledger.Call<ledger::v1::FindEntriesResponse>(request, kLedgerTimeout)));
  Logged logged;
  for (const auto& entry : found.entries()) logged.emplace(entry.kind(), entry.subject());
  return logged;
}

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
  request.set_start(page.since.entries());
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

absl::Status CheckAccounts(const Sources& sources, Page& page) {
  ABSL_ASSIGN_OR_RETURN(const auto rows, sources.database.Transact([&](Transaction& sql) {
    return sql.Query(kAccounts, {page.cursor, kPageSize});
  }));
  page.ContinueAfter(rows, "id");
  for (const Row& row : rows) CheckAccount(sources, row, page);
  return absl::OkStatus();
}

}  // namespace tollbox::payment::audit
