#pragma once

#include <string>
#include <string_view>

#include "payment-svc/protocols/protocol.h"

namespace tollbox::payment {

// A wallet's answer to a challenge of ours that has not expired. Whether the signature is that
// wallet's, and whether the nonce is unused, is yet to be found out.
struct SignInProof {
  evm::Address wallet;
  // Of the EIP-4361 message, as EIP-191 has it signed.
  evm::Word digest;
  std::string signature;
  std::string nonce;
  absl::Time expires;
};

// x402's extension `sign-in-with-x`, by which a wallet proves who it is and pays nothing. A nonce
// binds its URL and its time, so that no challenge need be stored. It does no I/O.
class SignInWithX {
 public:
  SignInWithX(std::string secret, evm::Network network, const evm::Address& pay_to, Clock clock)
      : secret_(std::move(secret)),
        network_(std::move(network)),
        pay_to_(pay_to),
        clock_(std::move(clock)) {}

  // The 402 that asks for a proof. `url` is the public one of the route.
  Problem Challenge(std::string_view url) const;
  // Takes the value of SIGN-IN-WITH-X.
  Answer<SignInProof> Read(std::string_view header, std::string_view url) const;

 private:
  json::Value Info(std::string_view url, absl::Time issued, std::string_view salt) const;

  const std::string secret_;
  const evm::Network network_;
  const evm::Address pay_to_;
  const Clock clock_;
};

// It is a 401, since a 402 would tell the client to pay.
std::unexpected<Problem> RefuseSignIn(std::string_view detail);

}  // namespace tollbox::payment
