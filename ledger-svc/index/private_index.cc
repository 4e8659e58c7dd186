#include "ledger-svc/index/private_index.h"

#include <absl/strings/str_replace.h>

#include "common/rpc/time.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::ledger::private_index {
namespace {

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

}  // namespace tollbox::ledger::private_index
