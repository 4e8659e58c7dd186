#pragma once

#include "payment-svc/holds/holds.h"

// The bodies of Holds' methods that find the job which an order repeats, or start one.
namespace tollbox::payment {

Verdict Admit(postgres::Transaction& sql, const Asking& asking, const Holds::Options& options,
              const Clock& clock);

std::vector<std::optional<Verdict>> AdmitNew(postgres::Transaction& sql,
                                             std::span<const Asking> askings,
                                             const Holds::Options& options, const Clock& clock);

std::optional<Verdict> AdmitByKey(postgres::Transaction& sql, const Order& order,
                                  const Holds::Options& options, const Clock& clock);

}  // namespace tollbox::payment
