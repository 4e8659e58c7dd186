#pragma once

#include <functional>
#include <string>
#include <vector>

#include "payment-svc/protocols/mpp_challenge.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// The wire form of one MPP method, with the intent `charge`.
struct Charge {
  std::string name;
  // The challenge's request for an amount. Null if this method cannot pay it.
  std::function<json::Value(int64_t amount)> request;
  // Reads a credential's payload, and checks that it answers this challenge, whose request asked
  // for `asked` in the method's own units.
  Answer<Credential> (*read)(const Challenge& challenge, int64_t asked, const json::Value& payload);
};

Charge EvmCharge(const evm::Domain& token, const evm::Address& pay_to);
Charge TempoCharge(const evm::Domain& token, const evm::Address& pay_to);
Charge StripeCharge(const std::string& network_id);

// All that the operator has turned on.
std::vector<Charge> ChargesOn(const ChainSettings& chain);

}  // namespace tollbox::payment
