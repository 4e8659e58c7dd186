#pragma once

#include "common/async/batcher.h"
#include "common/async/worker_pool.h"
#include "common/postgres/database.h"

namespace tollbox::ledger {

// Threads that read the database. Each kind of reader has its own, so that none holds up another.
class Readers {
 public:
  Readers(postgres::Database& database, int threads, size_t max_queued)
      : database_(database), pool_(threads, max_queued) {}

  // Runs `body` in a transaction. The result is one StatusOr, also if the body gives its own.
  template <typename Body>
  auto Read(Body body) {
    return pool_.Run([this, body] {
      if constexpr (requires { Flatten(database_.Transact(body)); }) {
        return Flatten(database_.Transact(body));
      } else {
        return database_.Transact(body);
      }
    });
  }

 private:
  postgres::Database& database_;
  WorkerPool pool_;
};

}  // namespace tollbox::ledger
