#pragma once

#include "payment-svc/protocols/mpp.h"

namespace tollbox::payment {

// MPP's method `evm`. `network` names the chain for people.
Charge EvmCharge(const evm::Domain& token, const evm::Address& pay_to,
                 std::string_view network = "");

}  // namespace tollbox::payment
