#pragma once

#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/tempo/charge.h"

namespace tollbox::payment {

// A transfer on Tempo that the payer signed and we broadcast. It is good for seconds only, so it is
// captured before its job runs.
void ConfigureTempo(const config::Section& payment, RailsConfig& config);

}  // namespace tollbox::payment
