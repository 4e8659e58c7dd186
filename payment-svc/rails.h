#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <vector>

#include "payment-svc/chain/token.h"
#include "payment-svc/methods/courier.h"
#include "payment-svc/methods/method.h"
#include "payment-svc/methods/submitter.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// The protocols and methods that this server offers, and the loops that settle them.
class Rails {
 public:
  // Fails if the config does not fit a rail. One that is down is checked when it is back.
  static absl::StatusOr<std::unique_ptr<Rails>> Open(const ChainSettings& chain,
                                                     const Backend& backend,
                                                     telemetry::Registry& metrics);

  // The one 402 that serves every client.
  Problem Offer(const Quote& quote, std::string_view detail) const;
  // Answers in the protocol, and by the transport, that the request used.
  Headers Acknowledge(const Payment& paid, const Headers& request_headers) const;

  // Null if the headers hold no payment.
  const Protocol* ProtocolIn(const Headers& headers) const;
  Method& MethodFor(const Credential& credential);
  void WakeSettlers();

 private:
  Rails(const ChainSettings& chain, const Backend& backend, telemetry::Registry& metrics,
        std::string challenge_secret);

  const ChainSettings& chain_;
  const Node node_;
  const Token token_;
  std::unique_ptr<Submitter> submitter_;
  std::vector<std::unique_ptr<Protocol>> protocols_;
  std::vector<std::unique_ptr<Method>> methods_;
};

}  // namespace tollbox::payment
