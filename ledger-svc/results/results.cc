#include "ledger-svc/results/results.h"

#include <string>
#include <vector>

namespace tollbox::ledger::results {

using postgres::BytesArray;

void Insert(postgres::Transaction& transaction, std::span<const Written> written,
            absl::Time expires_at) {
  std::vector<std::string> job_ids, salts, replies, requests;
  for (const Written& each : written) {
    const v1::AppendJobRequest* job = each.record->job;
    if (job == nullptr) continue;
    job_ids.push_back(job->job_id());
    salts.push_back(job->result().salt());
    replies.push_back(job->result().reply_json());
    requests.push_back(job->request_json());
  }
  if (job_ids.empty()) return;
  transaction.Execute(
      R"(INSERT INTO results (job_id, salt, reply, request, expires_at)
         SELECT *, $5::timestamptz FROM unnest($1::text[], $2::bytea[], $3::bytea[], $4::bytea[]))",
      {job_ids, BytesArray{salts}, BytesArray{replies}, BytesArray{requests}, expires_at});
}

std::optional<v1::Result> Find(postgres::Transaction& transaction, std::string_view job_id,
                               absl::Time now) {
  const std::optional<postgres::Row> row = transaction.QueryOne(
      "SELECT salt, reply FROM results WHERE job_id = $1 AND expires_at > $2", {job_id, now});
  if (!row) return std::nullopt;
  v1::Result result;
  result.set_salt(row->Bytes("salt"));
  result.set_reply_json(row->Bytes("reply"));
  return result;
}

int64_t DeleteExpired(postgres::Transaction& transaction, absl::Time now, int64_t most) {
  return transaction.Execute(
      R"(DELETE FROM results WHERE job_id = ANY(ARRAY(
           SELECT job_id FROM results WHERE expires_at <= $1
           ORDER BY expires_at LIMIT $2 FOR UPDATE SKIP LOCKED)))",
      {now, most});
}

}  // namespace tollbox::ledger::results
