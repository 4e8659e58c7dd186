#pragma once

#include <absl/status/status.h>

#include <string>

#include "common/async/periodic.h"
#include "common/postgres/database.h"
#include "common/rpc/client/client.h"

namespace tollbox::payment {

// Carries each settlement to the ledger, at least once. The ledger writes a repeat only once.
class Outbox {
 public:
  Outbox(postgres::Database& database, const rpc::Peer& ledger);

 private:
  absl::Duration Step();
  absl::Status Carry();

  postgres::Database& database_;
  const rpc::Client ledger_;
  // A backlog is carried a page at a time. This is the last payment of a page that was full.
  std::string cursor_;
  Periodic loop_;
};

}  // namespace tollbox::payment
