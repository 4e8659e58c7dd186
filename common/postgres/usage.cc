#include "common/postgres/usage.h"

namespace tollbox::postgres {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(10);

constexpr std::string_view kUsage = R"(
    SELECT count(*) FILTER (WHERE ours AND state <> 'idle') AS busy,
           count(*) FILTER (WHERE ours AND state = 'idle') AS idle,
           current_setting('max_connections')::int
             - current_setting('superuser_reserved_connections')::int - count(*) AS free,
           (SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace)::bigint AS bytes
    FROM (SELECT state, datname = current_database()
                          AND application_name = current_setting('application_name') AS ours
          FROM pg_stat_activity WHERE datname IS NOT NULL) AS sessions)";

telemetry::Gauge& Connections(telemetry::Registry& metrics, const char* state) {
  return metrics.GetGauge("tollbox_postgres_connections",
                          "Connections in the pools of all this service's replicas.",
                          {{"state", state}});
}

}  // namespace

UsageGauges::UsageGauges(Database& database, telemetry::Registry& metrics)
    : database_(database),
      up_(metrics.GetGauge("tollbox_postgres_up", "1 if the database answers and takes writes.")),
      busy_(Connections(metrics, "busy")),
      idle_(Connections(metrics, "idle")),
      free_(metrics.GetGauge("tollbox_postgres_free_connections",
                             "How many more connections the server would take.")),
      schema_bytes_(metrics.GetGauge("tollbox_postgres_schema_bytes",
                                     "This service's tables and indexes on disk.")),
      loop_([this] { return Sample(); }) {}

absl::Duration UsageGauges::Sample() {
  const absl::StatusOr<Row> row =
      database_.Transact([](Transaction& sql) { return sql.Query(kUsage).front(); });
  if (row.ok()) {
    busy_.Set(static_cast<double>(row->Integer("busy")));
    idle_.Set(static_cast<double>(row->Integer("idle")));
    free_.Set(static_cast<double>(row->Integer("free")));
    schema_bytes_.Set(static_cast<double>(row->Integer("bytes")));
  }
  up_.Set(row.ok() && database_.Health().ok() ? 1 : 0);
  return kInterval;
}

}  // namespace tollbox::postgres
