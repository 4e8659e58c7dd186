#pragma once

#include "payment-svc/protocols/mpp.h"

namespace tollbox::payment {

// MPP's method `tempo`. Its credential is the payer's signed transaction.
Charge TempoCharge(const evm::Domain& token, const evm::Address& pay_to);

}  // namespace tollbox::payment
