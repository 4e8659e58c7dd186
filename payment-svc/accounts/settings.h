#pragma once

#include <absl/time/time.h>

#include "common/config/config.h"
#include "payment-svc/methods/erc7710_grant.h"

namespace tollbox::payment {

// The `payment.allowances` section of the config.
struct AllowanceSettings {
  // Faults are noted in the section.
  static AllowanceSettings Read(const config::Section& section);

  erc7710::Contracts contracts;
  // The most that one wallet may owe. Zero turns allowances off.
  int64_t max_debt = 0;
  // How long a small debt waits for others to share its gas.
  absl::Duration redeem_after;
};

}  // namespace tollbox::payment
