#pragma once

#include <string>

#include "common/postgres/transaction.h"

namespace tollbox::payment {

// Takes turns with every replica that locks this name, until the transaction ends.
inline void Lock(postgres::Transaction& sql, const std::string& name) {
  sql.Query("SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || $1, 0))", {name});
}

}  // namespace tollbox::payment
