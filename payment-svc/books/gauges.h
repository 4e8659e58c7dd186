#pragma once

#include "common/async/periodic.h"
#include "common/postgres/database.h"
#include "common/telemetry/metrics.h"
#include "payment-svc/records/clock.h"

namespace tollbox::payment {

// Keeps gauges of the money that has yet to move. Every replica reports the whole books, so read
// them with max(). While the database is down they keep their last values.
class BookGauges {
 public:
  BookGauges(postgres::Database& database, telemetry::Registry& metrics, Clock clock);

 private:
  absl::Duration Sample();

  postgres::Database& database_;
  telemetry::Registry& metrics_;
  const Clock clock_;
  Periodic loop_;
};

}  // namespace tollbox::payment
