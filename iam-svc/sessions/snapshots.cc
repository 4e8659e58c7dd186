#include "iam-svc/sessions/snapshots.h"

#include <absl/status/status_macros.h>

#include "iam-svc/decisions/subject.h"
#include "iam-svc/sessions/quotas.h"
#include "iam-svc/sessions/records.h"
#include "iam-svc/store/rows.h"
#include "libs/crypto/crypto.h"

namespace tollbox::iam::sessions {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

// How long its objects may take to write.
constexpr absl::Duration kWritingTime = absl::Hours(1);
constexpr absl::Duration kSnapshotLifetime = absl::Hours(7 * 24);
constexpr int kMostSnapshotsFound = 1000;

v1::Snapshot SnapshotOf(const Row& row) {
  v1::Snapshot snapshot;
  snapshot.set_id(row.Text("id"));
  snapshot.set_session_id(row.Text("session_id"));
  snapshot.set_name(row.Text("name"));
  snapshot.set_image(row.Text("image"));
  snapshot.set_digest(row.Text("digest"));
  snapshot.set_bytes(row.Integer("bytes"));
  *snapshot.mutable_create_time() = ToExactTimestamp(row.Time("created_at"));
  *snapshot.mutable_expire_time() = ToTimestamp(row.Time("expires_at"));
  return snapshot;
}

absl::Status AddManifest(Transaction& transaction, v1::Snapshot& snapshot) {
  const std::optional<Row> row = transaction.QueryOne(
      "SELECT manifest FROM snapshot_manifests WHERE snapshot_id = $1", {snapshot.id()});
  if (!row) return absl::UnavailableError("the snapshot has just been purged");
  return ParseColumn(*row, "manifest", *snapshot.mutable_manifest());
}

// The one that the job has committed, if any. Until the transaction ends, no other can be.
std::optional<Row> LockSnapshotOfJob(Transaction& transaction, const std::string& job_id) {
  Lock(transaction, {"snapshot " + job_id});
  return transaction.QueryOne("SELECT * FROM snapshots WHERE job_id = $1 AND digest <> ''",
                              {job_id});
}

// At once, by any replica's clock.
void ExpireSnapshot(Transaction& transaction, std::string_view id) {
  transaction.Execute("UPDATE snapshots SET expires_at = 'epoch' WHERE id = $1", {id});
}

bool CanBeStored(std::string_view id) { return id.empty() || CheckId("id", id).ok(); }

}  // namespace

absl::StatusOr<v1::BeginSnapshotResponse> BeginSnapshot(Transaction& transaction,
                                                        const v1::BeginSnapshotRequest& request,
                                                        absl::Time now) {
  const std::string& job_id = request.job_id();
  ABSL_RETURN_IF_ERROR(CheckId("job_id", job_id));
  ABSL_RETURN_IF_ERROR(CheckId("session_id", request.session_id()));
  v1::BeginSnapshotResponse response;
  if (const std::optional<Row> whole = LockSnapshotOfJob(transaction, job_id)) {
    *response.mutable_snapshot() = SnapshotOf(*whole);
    return response;
  }
  const std::optional<Row> session =
      transaction.QueryOne("SELECT * FROM sessions WHERE id = $1", {request.session_id()});
  if (!session) return absl::NotFoundError("there is no such session");
  const std::string grant = session->Text("grant_name");
  if (auto refusal =
          CheckRoom(transaction, {grant, job_id, request.bytes()}, request.quotas(), now)) {
    *response.mutable_refusal() = *std::move(refusal);
    return response;
  }
  const std::optional<Row> begun = transaction.QueryOne(
      R"(
      INSERT INTO snapshots (id, job_id, session_id, key_id, payer, grant_name, image, bytes,
                             created_at, expires_at, name)
      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING *)",
      {crypto::RandomUuid(), job_id, request.session_id(), session->Text("key_id"),
       session->Text("payer"), grant, session->Text("image"), request.bytes(), now,
       now + kWritingTime, request.name()});
  *response.mutable_snapshot() = SnapshotOf(*begun);
  return response;
}

absl::StatusOr<v1::CommitSnapshotResponse> CommitSnapshot(Transaction& transaction,
                                                          const v1::CommitSnapshotRequest& request,
                                                          absl::Time now) {
  const std::string& id = request.snapshot_id();
  ABSL_RETURN_IF_ERROR(CheckId("snapshot_id", id));
  ABSL_RETURN_IF_ERROR(CheckId("digest", request.digest()));
  v1::CommitSnapshotResponse response;
  const std::optional<Row> attempt =
      transaction.QueryOne("SELECT job_id FROM snapshots WHERE id = $1", {id});
  if (!attempt) return response;
  std::optional<Row> whole = LockSnapshotOfJob(transaction, attempt->Text("job_id"));
  if (!whole) {
    whole = transaction.QueryOne(
        R"(
        UPDATE snapshots SET digest = $2, bytes = $3, created_at = $4, expires_at = $5
        WHERE id = $1 AND expires_at > $4 AND purge_at IS NULL RETURNING *)",
        {id, request.digest(), SizeOf(request.manifest()), now, now + kSnapshotLifetime});
    if (!whole) return response;
    transaction.Execute("INSERT INTO snapshot_manifests VALUES ($1, $2)",
                        {id, Bytes{request.manifest().SerializeAsString()}});
  }
  if (whole->Text("id") != id) ExpireSnapshot(transaction, id);
  *response.mutable_snapshot() = SnapshotOf(*whole);
  return response;
}

absl::StatusOr<v1::FindSnapshotsResponse> FindSnapshots(Transaction& transaction,
                                                        const v1::FindSnapshotsRequest& request,
                                                        absl::Time now) {
  const job::v1::Caller& owner = request.owner();
  v1::FindSnapshotsResponse response;
  // Where a session has no owner, only its token leads to its snapshots.
  if (IsAnonymous(owner) && request.session_id().empty()) return response;
  if (!CanBeStored(request.session_id()) || !CanBeStored(request.snapshot_id())) return response;
  for (const Row& row : transaction.Query(R"(
      SELECT * FROM snapshots
      WHERE key_id = $1 AND payer = $2 AND $3 IN ('', session_id) AND $4 IN ('', id)
        AND digest <> '' AND expires_at > $5
      ORDER BY created_at DESC, sequence DESC LIMIT $6)",
                                          {owner.key_id(), OwningPayer(owner), request.session_id(),
                                           request.snapshot_id(), now, kMostSnapshotsFound})) {
    v1::Snapshot& snapshot = *response.add_snapshots() = SnapshotOf(row);
    if (!request.snapshot_id().empty()) ABSL_RETURN_IF_ERROR(AddManifest(transaction, snapshot));
  }
  return response;
}

absl::StatusOr<v1::DeleteSnapshotResponse> DeleteSnapshot(Transaction& transaction,
                                                          const v1::DeleteSnapshotRequest& request,
                                                          absl::Time) {
  ABSL_RETURN_IF_ERROR(CheckId("snapshot_id", request.snapshot_id()));
  ExpireSnapshot(transaction, request.snapshot_id());
  return v1::DeleteSnapshotResponse();
}

absl::StatusOr<std::optional<v1::Snapshot>> HoldSnapshot(Transaction& transaction,
                                                         const v1::AdmitSessionRequest& start,
                                                         absl::Time now) {
  const job::v1::Caller& caller = start.caller();
  if (IsAnonymous(caller) || !CanBeStored(start.snapshot_id())) return std::nullopt;
  // A later attempt at a start still has what an earlier one held.
  const std::optional<Row> row = transaction.QueryOne(
      R"(
      SELECT * FROM snapshots
      WHERE id = $1 AND key_id = $2 AND payer = $3 AND digest <> '' AND purge_at IS NULL
        AND (expires_at > $4 OR id IN (SELECT snapshot_id FROM sessions WHERE id = $5 AND NOT closed))
      FOR SHARE)",
      {start.snapshot_id(), caller.key_id(), OwningPayer(caller), now, start.session_id()});
  if (!row) return std::nullopt;
  v1::Snapshot snapshot = SnapshotOf(*row);
  ABSL_RETURN_IF_ERROR(AddManifest(transaction, snapshot));
  return snapshot;
}

}  // namespace tollbox::iam::sessions
