#include "iam-svc/sessions/patrol.h"

#include <absl/status/status_macros.h>

#include "common/rpc/time.h"
#include "iam-svc/sessions/records.h"
#include "iam-svc/store/rows.h"

namespace tollbox::iam::sessions {
namespace {

using postgres::Row;
using postgres::Transaction;

// How often a sandbox is looked at, and how often if a save or a pause may be due.
constexpr absl::Duration kRenewalInterval = absl::Seconds(5);
constexpr absl::Duration kWatchInterval = absl::Seconds(2);
// How long a gateway has to empty a holder before another is asked to.
constexpr absl::Duration kPurgeTime = absl::Minutes(1);
// An executor that has been out of reach for so long is not coming back.
constexpr absl::Duration kStrayLifetime = absl::Hours(24);
constexpr absl::Duration kRetention = absl::Hours(7 * 24);
constexpr int kSessionsPerPatrol = 500;
// Of each other kind of work.
constexpr int kChoresPerPatrol = 32;

absl::Status AddSessions(Transaction& transaction, absl::Time now,
                         v1::PatrolSessionsResponse& response) {
  // A sandbox that must close is given to everyone who asks. In turn, so that those of an executor
  // that is gone for good cannot crowd out the rest.
  const std::vector<Row> due =
      transaction.Query(R"(
      UPDATE sessions SET patrolled_at = $1 WHERE id IN (
        SELECT id FROM sessions
        WHERE NOT closed AND CASE state
          WHEN 'STATE_STARTING' THEN expires_at <= $1
          WHEN 'STATE_ACTIVE' THEN
            patrolled_at <= $2 OR (unsaved OR expires_at <= $1) AND patrolled_at <= $3
          WHEN 'STATE_PAUSED' THEN
            placed AND patrolled_at <= $2 OR least(expires_at, resuming_until) <= $1
          ELSE true END
        ORDER BY patrolled_at LIMIT $4)
      RETURNING id)",
                        {now, now - kRenewalInterval, now - kWatchInterval, kSessionsPerPatrol});
  for (const Row& row : due) {
    ABSL_ASSIGN_OR_RETURN(v1::Session session, Apply(transaction, row.Text("id"), now,
                                                     [&](Lifecycle& life) { life.Lapse(now); }));
    if (session.sandbox_plan() == v1::SANDBOX_PLAN_UNSPECIFIED) continue;
    *response.add_sessions() = std::move(session);
  }
  return absl::OkStatus();
}

void AddRefunds(Transaction& transaction, v1::PatrolSessionsResponse& response) {
  for (const Row& row :
       transaction.Query("SELECT * FROM session_purchases WHERE owed ORDER BY random() LIMIT $1",
                         {kChoresPerPatrol})) {
    v1::UnusedTime& refund = *response.add_refunds();
    refund.set_job_id(row.Text("job_id"));
    *refund.mutable_unused() = rpc::ToProto(absl::Microseconds(row.Integer("unused_us")));
    *refund.mutable_bought() = rpc::ToProto(absl::Microseconds(row.Integer("bought_us")));
  }
}

void AddStrays(Transaction& transaction, absl::Time now, v1::PatrolSessionsResponse& response) {
  for (const Row& row :
       transaction.Query(R"(
      UPDATE stray_sandboxes SET patrolled_at = $1 WHERE (session_id, instance, epoch) IN (
        SELECT session_id, instance, epoch FROM stray_sandboxes
        WHERE patrolled_at <= $2 AND created_at > $3 ORDER BY patrolled_at LIMIT $4)
      RETURNING *)",
                         {now, now - kRenewalInterval, now - kStrayLifetime, kChoresPerPatrol})) {
    v1::StraySandbox& stray = *response.add_strays();
    stray.set_session_id(row.Text("session_id"));
    stray.mutable_placement()->set_executor(row.Text("executor"));
    stray.mutable_placement()->set_instance(row.Text("instance"));
    stray.mutable_placement()->set_epoch(row.Integer("epoch"));
  }
}

void AddSpentHolders(Transaction& transaction, absl::Time now,
                     v1::PatrolSessionsResponse& response) {
  constexpr std::string_view kSessions = R"(
      UPDATE sessions SET purge_at = $2 WHERE id IN (
        SELECT id FROM sessions WHERE purge_at <= $1 ORDER BY purge_at LIMIT $3)
      RETURNING id)";
  // The manifest of a session that started from a snapshot points into the snapshot's objects. One
  // that is locked is about to start another.
  constexpr std::string_view kSnapshots = R"(
      UPDATE snapshots SET purge_at = $2 WHERE id IN (
        SELECT id FROM snapshots
        WHERE expires_at <= $1 AND coalesce(purge_at <= $1, true)
          AND NOT EXISTS (SELECT FROM sessions WHERE snapshot_id = snapshots.id AND NOT closed)
        ORDER BY purge_at NULLS FIRST LIMIT $3 FOR UPDATE SKIP LOCKED)
      RETURNING id)";
  for (const std::string_view sql : {kSessions, kSnapshots}) {
    for (const Row& row : transaction.Query(sql, {now, now + kPurgeTime, kChoresPerPatrol})) {
      response.add_spent_holders(row.Text("id"));
    }
  }
}

void StrikeOffChores(Transaction& transaction, const v1::ReportSessionsRequest& done) {
  for (const std::string& job_id : done.refunded_job_ids()) {
    transaction.Execute("UPDATE session_purchases SET owed = false WHERE job_id = $1", {job_id});
  }
  for (const v1::StraySandbox& stray : done.closed_strays()) {
    transaction.Execute(
        "DELETE FROM stray_sandboxes WHERE session_id = $1 AND instance = $2 AND epoch = $3",
        {stray.session_id(), stray.placement().instance(), stray.placement().epoch()});
  }
  for (const std::string& holder : done.emptied_holders()) {
    transaction.Execute("UPDATE sessions SET purge_at = NULL WHERE id = $1", {holder});
    transaction.Execute("DELETE FROM snapshots WHERE id = $1 AND purge_at IS NOT NULL", {holder});
  }
}

}  // namespace

absl::StatusOr<v1::PatrolSessionsResponse> Patrol(Transaction& transaction,
                                                  const v1::PatrolSessionsRequest&,
                                                  absl::Time now) {
  // One at a time, so that gateways get different work.
  Lock(transaction, {"session patrol"});
  ABSL_RETURN_IF_ERROR(KillBanned(transaction, now));
  v1::PatrolSessionsResponse response;
  ABSL_RETURN_IF_ERROR(AddSessions(transaction, now, response));
  AddRefunds(transaction, response);
  AddStrays(transaction, now, response);
  AddSpentHolders(transaction, now, response);
  return response;
}

absl::StatusOr<v1::ReportSessionsResponse> Report(Transaction& transaction,
                                                  const v1::ReportSessionsRequest& request,
                                                  absl::Time now, const Options& options) {
  // Rounds lock many rows in no fixed order, and would otherwise deadlock.
  Lock(transaction, {"session patrol"});
  v1::ReportSessionsResponse response;
  for (const v1::Observation& seen : request.observations()) {
    const auto observe = [&](Lifecycle& life) {
      life.Observe(seen, options.executor_silence, now);
      if (life.IsSaveDue(seen, now)) response.add_unsaved_ids(seen.session_id());
    };
    ABSL_ASSIGN_OR_RETURN(v1::Session session, Apply(transaction, seen.session_id(), now, observe));
    *response.add_sessions() = std::move(session);
  }
  StrikeOffChores(transaction, request);
  return response;
}

absl::Status KillBanned(Transaction& transaction, absl::Time now) {
  for (const Row& row : transaction.Query(R"(
      SELECT id FROM sessions
      WHERE NOT closed AND state IN ('STATE_ACTIVE', 'STATE_PAUSED') AND (
        paid_by IN (SELECT name FROM restrictions WHERE kind = 'block') OR
        lower(grant_name) IN (SELECT 'wallet:' || name FROM restrictions WHERE kind = 'block') OR
        key_id <> '' AND NOT EXISTS (
          SELECT FROM keys WHERE keys.id = key_id AND revoked_at IS NULL
                                 AND coalesce(keys.expires_at > $1, true))))",
                                          {now})) {
    ABSL_RETURN_IF_ERROR(Apply(transaction, row.Text("id"), now, [&](Lifecycle& life) {
                           life.End(v1::STATE_KILLED, now);
                         }).status());
  }
  return absl::OkStatus();
}

bool DeleteExpired(Transaction& transaction, absl::Time now) {
  transaction.Execute("DELETE FROM stray_sandboxes WHERE created_at <= $1", {now - kStrayLifetime});
  // One that was never active is kept only while an attempt at it may still be under way.
  return transaction.Execute(R"(
      DELETE FROM sessions WHERE id IN (
        SELECT id FROM sessions
        WHERE closed AND purge_at IS NULL
          AND (expires_at < $1 OR seen_at IS NULL AND expires_at < $2)
          AND NOT EXISTS (SELECT FROM session_purchases WHERE session_id = id AND owed)
        LIMIT $3))",
                             {now - kRetention, now - kStartingTime, kRowsPerSweep}) ==
         kRowsPerSweep;
}

}  // namespace tollbox::iam::sessions
