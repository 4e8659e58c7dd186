#pragma once

#include <string>
#include <variant>

#include "libs/evm/eip3009.h"

// What a protocol finds in its envelope, and a method turns into money.
namespace tollbox::payment {

struct SignedAuthorization {
  // As it is stored.
  std::string Serialize() const;
  static SignedAuthorization Deserialize(std::string_view bytes);

  evm::TransferAuthorization authorization;
  std::string signature;
};

using Credential = std::variant<SignedAuthorization>;

}  // namespace tollbox::payment
