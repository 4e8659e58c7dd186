#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <vector>

#include "payment-svc/methods/eip3009.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/settler/settler.h"

namespace tollbox::payment {

// The protocols and methods that this server offers, and the loops that settle them.
class Rails {
 public:
  Rails(const ChainSettings& chain, postgres::Database& database, Settlements& settlements,
        telemetry::Registry& metrics, const Clock& clock);

  // Fails if the config does not fit the chain. A chain that is down is checked when it is back.
  absl::Status CheckChain() const;

  // The one 402 that serves every client.
  Problem Offer(const Quote& quote, std::string_view detail) const;

  // Null if the headers hold no payment.
  const Protocol* ProtocolIn(const Headers& headers) const;
  Method& MethodFor(const Credential& credential);
  void WakeSettlers();

 private:
  const ChainSettings& chain_;
  const Node node_;
  const Token token_;
  const GasWallet gas_;
  Settler settler_;
  std::vector<std::unique_ptr<Protocol>> protocols_;
  std::vector<std::unique_ptr<Method>> methods_;
};

}  // namespace tollbox::payment
