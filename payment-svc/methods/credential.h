#pragma once

#include <string>
#include <variant>

#include "libs/evm/eip3009.h"
#include "libs/evm/tempo.h"

// What a protocol finds in its envelope, and a method turns into money.
namespace tollbox::payment {

// The methods, as our records name them.
inline constexpr std::string_view kEip3009Method = "eip3009";
inline constexpr std::string_view kTempoMethod = "tempo";
inline constexpr std::string_view kStripeMethod = "stripe";

inline constexpr int64_t kUnitsPerCent = 10'000;

struct SignedAuthorization {
  // As it is stored.
  std::string Serialize() const;
  static SignedAuthorization Deserialize(std::string_view bytes);

  // False for a smart wallet's signature, which only the chain can judge, and for a wrong one.
  bool IsSignedByKey(const evm::Domain& token) const;
  // The call to the token, in the form for a key. REQUIRES: the signature has a key's form.
  std::string KeyCallData() const;

  evm::TransferAuthorization authorization;
  std::string signature;
};

// A Stripe shared payment token, and the challenge that it answers.
struct CardToken {
  std::string Serialize() const;
  static CardToken Deserialize(std::string_view bytes);

  std::string token;
  std::string challenge_id;
  int64_t cents = 0;
};

using Credential = std::variant<SignedAuthorization, evm::TempoTransfer, CardToken>;

}  // namespace tollbox::payment
