#include "iam-svc/telemetry/session_gauges.h"

namespace tollbox::iam {
namespace {

constexpr absl::Duration kSampleInterval = absl::Seconds(10);

// Counts the same rows as the quotas in iam-svc/sessions/quotas.cc.
constexpr std::string_view kSessionTotals = R"(
    SELECT count(*) FILTER (WHERE state = 'STATE_STARTING') AS starting,
           count(*) FILTER (WHERE state = 'STATE_ACTIVE') AS active,
           count(*) FILTER (WHERE state = 'STATE_PAUSED') AS paused,
           sum(saved_bytes)::bigint AS saves,
           sum(greatest(room_bytes - saved_bytes, 0))::bigint AS reserved,
           (SELECT sum(bytes)::bigint FROM snapshots
            WHERE expires_at > $1
               OR id IN (SELECT snapshot_id FROM sessions WHERE NOT closed)) AS snapshots
    FROM sessions
    WHERE NOT closed AND state IN ('STATE_STARTING', 'STATE_ACTIVE', 'STATE_PAUSED'))";

}  // namespace

absl::Duration SampleSessions(postgres::Database& database, telemetry::Registry& metrics,
                              absl::Time now) {
  const absl::StatusOr<postgres::Row> totals = database.Transact(
      [&](postgres::Transaction& sql) { return sql.Query(kSessionTotals, {now}).front(); });
  if (!totals.ok()) return kSampleInterval;
  for (const char* state : {"starting", "active", "paused"}) {
    metrics.GetGauge("tollbox_iam_sessions", "Sessions that have not ended.", {{"state", state}})
        .Set(static_cast<double>(totals->Integer(state)));
  }
  for (const char* use : {"saves", "snapshots", "reserved"}) {
    metrics
        .GetGauge("tollbox_iam_store_bytes", "What counts against the store's size.",
                  {{"use", use}})
        .Set(static_cast<double>(totals->Integer(use)));
  }
  return kSampleInterval;
}

}  // namespace tollbox::iam
