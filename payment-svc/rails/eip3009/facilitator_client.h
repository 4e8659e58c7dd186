#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "common/config/config.h"
#include "libs/crypto/jwt_key.h"
#include "libs/evm/usdc.h"
#include "libs/json/value.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

struct FacilitatorSettings {
  static FacilitatorSettings Read(const config::Section& section);

  std::string url;
  // A fixed bearer token, or a key that signs one for each call, or neither.
  std::string token;
  std::string key_id;
  std::optional<crypto::JwtKey> key;
};

// An x402 facilitator's HTTP API, in version 2 whichever envelope a payment came in. Calls block,
// and are thread-safe.
//   FailedPrecondition  it refuses our credentials, or does not serve our network
//   Unavailable         we could not find out
class FacilitatorClient {
 public:
  FacilitatorClient(const FacilitatorSettings& settings, const evm::Network& network, Clock clock)
      : settings_(settings), network_(network), clock_(std::move(clock)) {}

  absl::Status CheckSupport() const;
  // Why it would not settle the payment, or nothing if it would.
  absl::StatusOr<std::optional<std::string>> Verify(const SignedAuthorization& payment) const;
  // Whatever this gives, the payment may or may not have gone through.
  absl::Status Settle(const SignedAuthorization& payment) const;

 private:
  json::Value Describe(const SignedAuthorization& payment) const;
  // A GET if `body` is null.
  absl::StatusOr<json::Value> Call(std::string_view path, const json::Value& body,
                                   absl::Duration timeout) const;
  std::string BearerToken(std::string_view method, std::string_view url) const;

  const FacilitatorSettings settings_;
  const evm::Network& network_;
  const Clock clock_;
};

}  // namespace tollbox::payment
