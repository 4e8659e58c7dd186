#pragma once

#include "common/postgres/database.h"
#include "common/telemetry/metrics.h"

namespace tollbox::iam {

// Sets the gauges of open sessions and of what they and snapshots hold in the store, and says when
// to call again. Every replica reports them all, so read them with max(). While the database is
// down they keep their last values.
absl::Duration SampleSessions(postgres::Database& database, telemetry::Registry& metrics,
                              absl::Time now);

}  // namespace tollbox::iam
