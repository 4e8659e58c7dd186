#pragma once

#include "common/async/periodic.h"
#include "common/postgres/database.h"
#include "common/telemetry/metrics.h"

namespace tollbox::postgres {

// Keeps gauges of what a service takes of its database, as the server sees it. Every replica
// reports the whole service's, so read them with max().
class UsageGauges {
 public:
  UsageGauges(Database& database, telemetry::Registry& metrics);

 private:
  absl::Duration Sample();

  Database& database_;
  telemetry::Gauge& up_;
  telemetry::Gauge& busy_;
  telemetry::Gauge& idle_;
  telemetry::Gauge& free_;
  telemetry::Gauge& schema_bytes_;
  Periodic loop_;
};

}  // namespace tollbox::postgres
