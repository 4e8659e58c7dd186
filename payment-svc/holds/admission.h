#pragma once

#include "payment-svc/holds/holds.h"

namespace tollbox::payment {

// The body of Holds::Hold: finds the job that an order repeats, or starts one.
Verdict Admit(postgres::Transaction& sql, Order order, const std::optional<Funds>& funds,
              const Holds::Options& options, const Clock& clock);

// The same for Holds::ResumeByKey.
std::optional<Verdict> AdmitByKey(postgres::Transaction& sql, const Order& order,
                                  const Holds::Options& options, const Clock& clock);

}  // namespace tollbox::payment
