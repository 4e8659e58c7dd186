#pragma once

#include <absl/status/status.h>

#include "common/async/periodic.h"
#include "common/postgres/database.h"
#include "common/rpc/client.h"

namespace tollbox::payment {

// Carries each settlement to the ledger, at least once. The ledger writes a repeat only once.
class Outbox {
 public:
  Outbox(postgres::Database& database, const rpc::Peer& ledger);

 private:
  absl::Duration Step();
  // Returns how many it carried.
  absl::StatusOr<size_t> Carry();

  postgres::Database& database_;
  const rpc::Client ledger_;
  Periodic loop_;
};

}  // namespace tollbox::payment
