#include "iam-svc/approvals/approvals.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "iam-svc/store/rows.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"

namespace tollbox::iam::approvals {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

constexpr int kMostPerPage = 20;
constexpr size_t kMaxNoteBytes = 1000;
// A row outlives its expiry, so that callers and operators can see what became of it.
constexpr absl::Duration kRetention = absl::Hours(24);

// Canonical JSON would round a long fraction, and so let two requests share an approval.
json::Value Sorted(const json::Value& value) {
  if (const json::Array* items = value.AsArray()) {
    json::Array sorted;
    for (const json::Value& item : *items) sorted.push_back(Sorted(item));
    return sorted;
  }
  if (value.AsObject() == nullptr) return value;
  json::Object sorted;
  for (const auto& [name, member] : *value.AsObject()) sorted.emplace_back(name, Sorted(member));
  std::ranges::sort(sorted, {}, &json::Object::value_type::first);
  return sorted;
}

v1::ApprovalState StateOf(const Row& row, absl::Time now) {
  if (!row.IsNull("job_id")) return v1::APPROVAL_STATE_USED;
  if (row.Time("expires_at") <= now) return v1::APPROVAL_STATE_EXPIRED;
  if (row.IsNull("approved")) return v1::APPROVAL_STATE_PENDING;
  return row.Flag("approved") ? v1::APPROVAL_STATE_APPROVED : v1::APPROVAL_STATE_DENIED;
}

v1::Approval Summary(const Row& row, absl::Time now) {
  v1::Approval approval;
  approval.set_id(row.Text("id"));
  approval.set_state(StateOf(row, now));
  *approval.mutable_expire_time() = ToTimestamp(row.Time("expires_at"));
  approval.set_note(row.Text("note"));
  return approval;
}

absl::StatusOr<v1::Approval> WithRequest(const Row& row, absl::Time now) {
  v1::Approval approval = Summary(row, now);
  if (approval.mutable_request()->ParseFromString(row.Bytes("request"))) return approval;
  return absl::DataLossError(absl::StrCat("the request of ", approval.id(), " is damaged"));
}

bool IsCrowded(Transaction& transaction, const BoundRequest& bound, absl::Time now) {
  const Row waiting = *transaction.QueryOne(R"(
      SELECT count(*) FILTER (WHERE caller = $1) AS own,
             count(*) FILTER (WHERE NOT has_key) AS without_key
      FROM approvals WHERE approved IS NULL AND expires_at > $2)",
                                            {bound.caller, now});
  return waiting.Integer("own") >= kMostPendingPerCaller ||
         (bound.request.key_id().empty() &&
          waiting.Integer("without_key") >= kMostPendingWithoutKey);
}

absl::Status NoSuchApproval() {
  return absl::NotFoundError("there is no approval with that id; it may have expired a day ago");
}

}  // namespace

BoundRequest::BoundRequest(v1::ApprovalRequest shown, const json::Value& arguments)
    : request(std::move(shown)),
      caller(request.key_id().empty() ? request.grant() : request.key_id()),
      digest(crypto::Sha256(
          {json::Write(json::Array{request.operation(), request.dry_run(), Sorted(arguments)})})) {}

std::optional<v1::Approval> Spend(Transaction& transaction, const BoundRequest& bound,
                                  std::string_view job_id, absl::Time now,
                                  absl::Duration lifetime) {
  Lock(transaction, {"approvals " + bound.caller});
  std::optional<Row> row = transaction.QueryOne(R"(
      SELECT id, approved, note, job_id, expires_at FROM approvals
      WHERE caller = $1 AND digest = $2 AND (job_id = $3 OR (job_id IS NULL AND expires_at > $4))
      ORDER BY job_id NULLS LAST, approved NULLS LAST LIMIT 1 FOR UPDATE)",
                                                {bound.caller, Bytes{bound.digest}, job_id, now});
  if (!row) {
    if (IsCrowded(transaction, bound, now)) return std::nullopt;
    row = transaction.QueryOne(
        R"(INSERT INTO approvals (id, caller, has_key, digest, request, expires_at)
           VALUES ($1, $2, $3, $4, $5, $6) RETURNING id, approved, note, job_id, expires_at)",
        {"apr_" + absl::BytesToHexString(crypto::RandomBytes(16)), bound.caller,
         !bound.request.key_id().empty(), Bytes{bound.digest},
         Bytes{bound.request.SerializeAsString()}, now + lifetime});
  }
  v1::Approval approval = Summary(*row, now);
  if (approval.state() == v1::APPROVAL_STATE_APPROVED) {
    transaction.Execute("UPDATE approvals SET job_id = $2 WHERE id = $1", {approval.id(), job_id});
    approval.set_state(v1::APPROVAL_STATE_USED);
  }
  return approval;
}

void GiveBack(Transaction& transaction, std::string_view job_id) {
  transaction.Execute("UPDATE approvals SET job_id = NULL WHERE job_id = $1", {job_id});
}

absl::StatusOr<v1::Approval> Find(Transaction& transaction, std::string_view id, absl::Time now) {
  if (!CheckId("approval_id", id).ok()) return NoSuchApproval();
  const std::optional<Row> row = transaction.QueryOne(
      "SELECT id, approved, note, job_id, expires_at FROM approvals WHERE id = $1", {id});
  if (!row) return NoSuchApproval();
  return Summary(*row, now);
}

absl::StatusOr<v1::ListApprovalsResponse> List(Transaction& transaction,
                                               const v1::ListApprovalsRequest& request,
                                               absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(const Page page,
                        Page::Of(request.page_size(), request.page_token(), kMostPerPage));
  const std::vector<Row> rows =
      transaction.Query(R"(
      SELECT * FROM approvals WHERE sequence > $1 AND ($3 OR (approved IS NULL AND expires_at > $4))
      ORDER BY sequence LIMIT $2)",
                        {page.after, page.size, request.show_decided(), now});
  v1::ListApprovalsResponse response;
  for (const Row& row : rows) {
    ABSL_ASSIGN_OR_RETURN(*response.add_approvals(), WithRequest(row, now));
  }
  response.set_next_page_token(page.NextToken(rows));
  return response;
}

absl::StatusOr<v1::Approval> Decide(Transaction& transaction,
                                    const v1::DecideApprovalRequest& request, absl::Time now,
                                    absl::Duration lifetime) {
  const std::string& id = request.approval_id();
  ABSL_RETURN_IF_ERROR(CheckId("approval_id", id));
  if (request.note().size() > kMaxNoteBytes || request.note().contains('\0')) {
    return absl::InvalidArgumentError(absl::StrCat("a note takes up to ", kMaxNoteBytes, " bytes"));
  }
  std::optional<Row> row =
      transaction.QueryOne("SELECT * FROM approvals WHERE id = $1 FOR UPDATE", {id});
  if (!row) return NoSuchApproval();
  const v1::ApprovalState state = StateOf(*row, now);
  if (state == v1::APPROVAL_STATE_USED) {
    return absl::FailedPreconditionError("that approval has been used; the job has run");
  }
  if (state == v1::APPROVAL_STATE_EXPIRED) {
    return absl::FailedPreconditionError("that request has expired; the caller must send it again");
  }
  if (row->IsNull("approved") || row->Flag("approved") != request.approve()) {
    row = transaction.QueryOne(
        "UPDATE approvals SET approved = $2, note = $3, expires_at = $4 WHERE id = $1 RETURNING *",
        {id, request.approve(), request.note(), now + lifetime});
  }
  return WithRequest(*row, now);
}

bool DeleteExpired(Transaction& transaction, absl::Time now) {
  return transaction.Execute(R"(
      DELETE FROM approvals WHERE id = ANY(ARRAY(
        SELECT id FROM approvals WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                             {now - kRetention, kRowsPerSweep}) == kRowsPerSweep;
}

}  // namespace tollbox::iam::approvals
