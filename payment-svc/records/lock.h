#pragma once

#include <string>
#include <vector>

#include "common/postgres/transaction.h"

namespace tollbox::payment {

// Takes turns with every replica that locks one of these names, until the transaction ends. To
// avoid deadlock, name all that the transaction needs at once.
inline void Lock(postgres::Transaction& sql, const std::vector<std::string>& names) {
  sql.Execute(R"(
      SELECT pg_advisory_xact_lock(id) FROM (
        SELECT DISTINCT hashtextextended(current_schema() || name, 0) AS id
        FROM unnest($1::text[]) AS name ORDER BY id) AS ordered)",
              {names});
}

}  // namespace tollbox::payment
