#include "ledger-svc/index/private_index.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "common/rpc/time.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::ledger::private_index {
namespace {

using history::v1::SearchJobsRequest;
using postgres::Row;
using postgres::Transaction;

constexpr size_t kMaxLabelBytes = 256;

json::Value Label(std::string_view typed) {
  return typed.empty() ? json::Value() : AsStored(typed);
}

int64_t Micros(const google::protobuf::Duration& duration) {
  return absl::ToInt64Microseconds(rpc::FromProto(duration));
}

json::Value JobRow(const Written& written) {
  const v1::AppendJobRequest& job = *written.record->job;
  const v1::Receipt& receipt = job.receipt();
  return json::Object{
      {"job_id", job.job_id()},
      {"entry_index", written.index},
      {"time", EntryTime(written.record->time)},
      {"request_id", Label(job.request_id())},
      {"operation", receipt.operation()},
      {"dry_run", receipt.dry_run()},
      {"exit_code", receipt.exit_code()},
      {"limit_exceeded", LimitName(receipt.limit_exceeded())},
      {"protocol", receipt.payment().protocol()},
      {"amount", receipt.payment().amount()},
      {"key_id", Label(job.caller().key_id())},
      {"grant_name", Label(job.caller().grant())},
      {"payer", Label(job.caller().payer())},
      {"agent_id", Label(job.caller().agent_id())},
      {"address", Label(job.caller().address())},
      {"session_id", Label(job.session_id())},
      {"elapsed_micros", Micros(job.elapsed())},
      {"wall_micros", Micros(job.wall_time())},
      {"cpu_micros", Micros(job.cpu_time())},
  };
}

json::Value SettlementRow(const Written& written) {
  const v1::AppendSettlementRequest& settlement = *written.record->settlement;
  const auto& details = settlement.payment().details();
  return json::Object{
      {"network", details.contains("network") ? Label(details.at("network")) : nullptr},
      {"payment_id", settlement.payment_id()},
      {"entry_index", written.index},
      {"time", EntryTime(written.record->time)},
      {"protocol", settlement.payment().protocol()},
      {"amount", settlement.payment().amount()},
      {"reference", Label(settlement.reference())},
  };
}

json::Value EventRow(const Written& written) {
  const v1::AppendEventRequest& event = *written.record->event;
  const v1::Refusal& refusal = RefusalIn(event);
  return json::Object{
      {"entry_index", written.index},
      {"time", EntryTime(written.record->time)},
      {"kind", KindOf(event)},
      {"request_id", Label(event.request_id())},
      {"job_id", Label(event.job_id())},
      {"action", event.has_admin() ? event.admin().action() : refusal.operation()},
      {"target", Label(event.admin().target())},
      {"code", Label(refusal.code())},
      {"rule", Label(refusal.decision().rule())},
      {"key_id", Label(event.caller().key_id())},
      {"grant_name", Label(event.caller().grant())},
      {"payer", Label(event.caller().payer())},
      {"agent_id", Label(event.caller().agent_id())},
      {"address", Label(event.caller().address())},
  };
}

void InsertRows(postgres::Transaction& transaction, std::string_view sql, json::Array rows) {
  if (!rows.empty()) transaction.Execute(sql, {json::Write(std::move(rows))});
}

constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;

constexpr char kJobs[] = R"(
    SELECT entry_index, time, job_id, request_id, operation, dry_run, exit_code, limit_exceeded,
           coalesce(limit_exceeded,
                    CASE exit_code WHEN 0 THEN 'succeeded' ELSE 'failed' END) AS outcome,
           key_id, grant_name, payer, agent_id, address, session_id, protocol, amount,
           elapsed_micros, wall_micros, cpu_micros
    FROM jobs)";

// Requests that never became a job, in the same columns.
constexpr char kAndRefusals[] = R"(
    UNION ALL
    SELECT entry_index, time, job_id, request_id, action, NULL, NULL, NULL,
           CASE kind WHEN 'denial' THEN 'denied' ELSE kind END,
           key_id, grant_name, payer, agent_id, address, NULL, NULL, NULL, NULL, NULL, NULL
    FROM events WHERE kind IN ('denial', 'fault'))";

// Whatever is called $1, or has the hash $2.
constexpr char kHasId[] = R"(entry_index = ANY(ARRAY(
    SELECT entry_index FROM jobs WHERE job_id = $1 OR request_id = $1
    UNION SELECT entry_index FROM events WHERE job_id = $1 OR request_id = $1
    UNION SELECT index FROM entries WHERE leaf_hash = $2
    UNION SELECT jobs.entry_index FROM entries JOIN jobs ON job_id = subject
          WHERE leaf_hash = $2 AND kind = 'refund'
    UNION SELECT jobs.entry_index
          FROM settlements JOIN settled_jobs USING (payment_id) JOIN jobs USING (job_id)
          WHERE reference IN ($1, lower($1)) OR payment_id =
                (SELECT subject FROM entries WHERE leaf_hash = $2 AND kind = 'settlement'))))";

// A statement that lacks only its condition.
std::string SelectWhere(bool with_refusals) {
  return absl::StrCat(R"(
      SELECT *, (SELECT leaf_hash FROM entries WHERE index = found.entry_index) AS proof_hash,
             (SELECT min(reference) FROM settled_jobs JOIN settlements USING (payment_id)
              WHERE job_id = found.job_id AND found.protocol IS NOT NULL) AS reference
      FROM ()",
                      kJobs, with_refusals ? kAndRefusals : "", ") AS found WHERE ");
}

// A refund counts on the day that it was made, against the rail that its job was paid by.
constexpr char kRevenue[] = R"(
    WITH movements AS (
      SELECT time, protocol, network, 1 AS payments, amount AS received, 0 AS refunded
      FROM settlements
      UNION ALL
      SELECT day::timestamptz, protocol, nullif(network, ''), payments, received, 0
      FROM pruned_revenue
      UNION ALL
      SELECT (refund->>'time')::timestamptz, coalesce(protocol, terms->>'protocol', 'unknown'),
             coalesce(network, terms->>'network'), 0, 0, (refund->>'amount')::bigint
      FROM (SELECT subject, convert_from(entry, 'UTF8')::json AS refund
            FROM entries WHERE kind = 'refund') AS refunds
      LEFT JOIN LATERAL (SELECT protocol, network
                         FROM settled_jobs JOIN settlements USING (payment_id)
                         WHERE job_id = subject ORDER BY entry_index LIMIT 1) AS paid ON true
      LEFT JOIN LATERAL (SELECT convert_from(entry, 'UTF8')::json->'payment' AS terms FROM entries
                         WHERE subject = refunds.subject AND kind = 'job') AS receipt ON true)
    SELECT time::date::text AS day, protocol, network, sum(payments) AS payments,
           sum(received) AS received, sum(refunded) AS refunded
    FROM movements WHERE time >= $1 AND time < $2 GROUP BY 1, 2, 3 ORDER BY 1, 2, 3)";

// Within the years that PostgreSQL reads.
absl::Time ToTime(const google::protobuf::Timestamp& time) {
  return std::clamp(absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos()),
                    absl::UnixEpoch(), absl::FromCivil(absl::CivilYear(9999), absl::UTCTimeZone()));
}

absl::Time Since(const history::v1::Period& period) { return ToTime(period.since()); }
absl::Time Until(const history::v1::Period& period) {
  return period.has_until() ? ToTime(period.until()) : absl::InfiniteFuture();
}

// Where a page starts: just before this job.
struct Cursor {
  absl::Time time = absl::InfiniteFuture();
  int64_t index = 0;
};

std::string TokenOf(const Row& last) {
  return absl::StrCat(absl::ToUnixMicros(last.Time("time")), ":", last.Integer("entry_index"));
}

absl::StatusOr<Cursor> ParseToken(std::string_view token) {
  if (token.empty()) return Cursor();
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(token, ':');
  int64_t micros = 0;
  Cursor cursor;
  if (!absl::SimpleAtoi(parts.first, &micros) || !absl::SimpleAtoi(parts.second, &cursor.index)) {
    return absl::InvalidArgumentError("page_token must be the one that the last page gave");
  }
  cursor.time = absl::FromUnixMicros(micros);
  return cursor;
}

absl::Status CheckOutcome(std::string_view outcome) {
  std::vector<std::string> known = {"succeeded", "failed", "denied", "fault", "limited"};
  for (int limit = job::v1::Limit_MIN + 1; limit <= job::v1::Limit_MAX; ++limit) {
    known.emplace_back(LimitName(static_cast<job::v1::Limit>(limit)).Text());
  }
  if (outcome.empty() || std::ranges::contains(known, outcome)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the outcome must be one of: ", absl::StrJoin(known, ", ")));
}

// Each set of filters is a statement of its own, so that its plan uses their indexes.
std::string SearchStatement(const SearchJobsRequest& request) {
  std::string sql = SelectWhere(!request.id().empty() || request.outcome() == "denied" ||
                                request.outcome() == "fault");
  absl::StrAppend(&sql, request.id().empty() ? "$1::text = '' AND $2::bytea = ''" : kHasId);
  int parameter = 3;
  for (const auto& [wanted, condition] :
       std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {request.payer(), "lower(payer) = lower($3)"},
           {request.key(), "(key_id = $4 OR grant_name = $4)"},
           {request.agent_id(), "agent_id = $5"},
           {request.session_id(), "session_id = $6"},
           {request.operation(), "operation = $7"},
           {request.outcome(),
            "(outcome = $8 OR $8 = 'limited' AND limit_exceeded IS NOT NULL)"}}) {
    const std::string unused = absl::StrCat("$", parameter++, "::text = ''");
    absl::StrAppend(&sql, " AND ", wanted.empty() ? unused : condition);
  }
  return sql + R"(
      AND time >= $9 AND time < $10 AND time <= $11 AND (time < $11 OR entry_index < $12)
      ORDER BY time DESC, entry_index DESC LIMIT $13)";
}

history::v1::JobSummary ToSummary(const Row& row) {
  const auto duration = [&](const char* column) {
    return rpc::ToProto(absl::Microseconds(row.Integer(column)));
  };
  history::v1::JobSummary job;
  job.set_job_id(row.Text("job_id"));
  const google::protobuf::Duration since_epoch = rpc::ToProto(row.Time("time") - absl::UnixEpoch());
  job.mutable_time()->set_seconds(since_epoch.seconds());
  job.mutable_time()->set_nanos(since_epoch.nanos());
  job.set_request_id(row.Text("request_id"));
  job.set_operation(row.Text("operation"));
  job.set_dry_run(row.Flag("dry_run"));
  job.set_outcome(row.Text("outcome"));
  job.set_ran(!row.IsNull("exit_code"));
  job.set_exit_code(static_cast<int32_t>(row.Integer("exit_code")));
  job.mutable_caller()->set_key_id(row.Text("key_id"));
  job.mutable_caller()->set_grant(row.Text("grant_name"));
  job.mutable_caller()->set_payer(row.Text("payer"));
  job.mutable_caller()->set_agent_id(row.Text("agent_id"));
  job.mutable_caller()->set_address(row.Text("address"));
  job.set_session_id(row.Text("session_id"));
  job.set_protocol(row.Text("protocol"));
  job.set_amount(row.Integer("amount"));
  job.set_reference(row.Text("reference"));
  job.set_proof_hash(row.Bytes("proof_hash"));
  *job.mutable_elapsed() = duration("elapsed_micros");
  *job.mutable_wall_time() = duration("wall_micros");
  *job.mutable_cpu_time() = duration("cpu_micros");
  return job;
}

}  // namespace

// PostgreSQL refuses a NUL or a long indexed value, and that would fail the whole group's commit.
std::string AsStored(std::string_view label) {
  return absl::StrReplaceAll(text::DropCutCharacter(label.substr(0, kMaxLabelBytes)),
                             {{std::string_view("\0", 1), "\uFFFD"}});
}

void Insert(postgres::Transaction& transaction, std::span<const Written> written) {
  json::Array jobs, settlements, settled_jobs, events;
  for (const Written& each : written) {
    if (each.record->job != nullptr) jobs.push_back(JobRow(each));
    if (each.record->event != nullptr) events.push_back(EventRow(each));
    if (const v1::AppendSettlementRequest* settlement = each.record->settlement) {
      settlements.push_back(SettlementRow(each));
      for (const std::string& job_id : settlement->job_ids()) {
        settled_jobs.emplace_back(
            json::Object{{"payment_id", settlement->payment_id()}, {"job_id", job_id}});
      }
    }
  }
  InsertRows(transaction, "INSERT INTO jobs SELECT * FROM json_populate_recordset(NULL::jobs, $1)",
             std::move(jobs));
  InsertRows(transaction,
             "INSERT INTO settlements SELECT * FROM json_populate_recordset(NULL::settlements, $1)",
             std::move(settlements));
  InsertRows(transaction,
             "INSERT INTO settled_jobs "
             "SELECT DISTINCT * FROM json_populate_recordset(NULL::settled_jobs, $1)",
             std::move(settled_jobs));
  InsertRows(transaction,
             "INSERT INTO events SELECT * FROM json_populate_recordset(NULL::events, $1)",
             std::move(events));
}

absl::StatusOr<history::v1::SearchJobsResponse> Search(Transaction& transaction,
                                                       const SearchJobsRequest& request) {
  ABSL_RETURN_IF_ERROR(CheckOutcome(request.outcome()));
  ABSL_ASSIGN_OR_RETURN(const Cursor cursor, ParseToken(request.page_token()));
  const int page_size =
      request.page_size() > 0 ? std::min(request.page_size(), kMaxPageSize) : kDefaultPageSize;
  const std::string hash = crypto::FromHex(request.id()).value_or("");
  // One more than a page shows whether another follows.
  const std::vector<Row> rows = transaction.Query(
      SearchStatement(request),
      {AsStored(request.id()), postgres::Bytes{hash}, AsStored(request.payer()),
       AsStored(request.key()), AsStored(request.agent_id()), AsStored(request.session_id()),
       AsStored(request.operation()), request.outcome(), Since(request.period()),
       Until(request.period()), cursor.time, cursor.index, page_size + 1});

  history::v1::SearchJobsResponse page;
  for (const Row& row : rows) {
    if (page.jobs_size() < page_size) *page.add_jobs() = ToSummary(row);
  }
  if (std::ssize(rows) > page_size) page.set_next_page_token(TokenOf(rows[page_size - 1]));
  return page;
}

absl::StatusOr<history::v1::GetStoryResponse> Story(Transaction& transaction,
                                                    std::string_view proof_hash, absl::Time now) {
  const std::optional<Row> job = transaction.QueryOne(
      SelectWhere(/*with_refusals=*/true) +
          "entry_index = (SELECT min(index) FROM entries WHERE leaf_hash = $1)",
      {postgres::Bytes{proof_hash}});
  if (!job) return absl::NotFoundError("no job has that proof_hash");
  // A refused attempt may share its job's id with a later one that ran.
  const std::string job_id = job->IsNull("exit_code") ? "" : job->Text("job_id");
  const std::vector<Row> parts = transaction.Query(R"(
      SELECT (SELECT entry FROM entries WHERE index = $3) AS receipt,
             (SELECT entry FROM entries WHERE subject = $1 AND kind = 'refund') AS refund,
             (SELECT entry FROM settled_jobs JOIN entries ON subject = payment_id
              WHERE job_id = $1 AND kind = 'settlement' LIMIT 1) AS settlement,
             (SELECT request FROM results WHERE job_id = $1 AND expires_at > $2),
             (SELECT reply FROM results WHERE job_id = $1 AND expires_at > $2))",
                                                   {job_id, now, job->Integer("entry_index")});
  history::v1::GetStoryResponse story;
  *story.mutable_job() = ToSummary(*job);
  story.set_receipt(parts.front().Bytes("receipt"));
  story.set_settlement(parts.front().Bytes("settlement"));
  story.set_refund(parts.front().Bytes("refund"));
  story.set_request_json(parts.front().Bytes("request"));
  story.set_reply_json(parts.front().Bytes("reply"));
  return story;
}

history::v1::GetRevenueResponse Revenue(Transaction& transaction,
                                        const history::v1::Period& period) {
  history::v1::GetRevenueResponse revenue;
  for (const Row& row : transaction.Query(kRevenue, {Since(period), Until(period)})) {
    history::v1::Revenue& sums = *revenue.add_rows();
    sums.set_day(row.Text("day"));
    sums.set_protocol(row.Text("protocol"));
    sums.set_network(row.Text("network"));
    sums.set_payments(row.Integer("payments"));
    sums.set_received(row.Integer("received"));
    sums.set_refunded(row.Integer("refunded"));
  }
  return revenue;
}

}  // namespace tollbox::ledger::private_index
