#pragma once

#include "payment-svc/rails/core/rail.h"

namespace tollbox::payment {

// A daily limit that a smart wallet grants our gas key with an ERC-7710 delegation. Calls draw on
// it as on an account, and their debts are redeemed later, many in one transfer.
void ConfigureErc7710(const config::Section& payment, RailsConfig& config);

}  // namespace tollbox::payment
