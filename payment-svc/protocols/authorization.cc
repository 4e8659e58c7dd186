#include "payment-svc/protocols/authorization.h"

namespace tollbox::payment {

std::string SignedAuthorization::Serialize() const {
  const auto& [from, to, value, valid_after, valid_before, nonce] = authorization;
  return evm::Encode({evm::Word(from), evm::Word(to), value, valid_after, valid_before, nonce}) +
         signature;
}

SignedAuthorization SignedAuthorization::Deserialize(std::string_view bytes) {
  const auto word = [&](size_t index) {
    return evm::Word::FromBytes(bytes.substr(32 * index, 32));
  };
  const auto address = [&](size_t index) {
    return evm::Address::FromBytes(bytes.substr(32 * index + 12, 20));
  };
  return {{address(0), address(1), word(2), word(3), word(4), word(5)},
          std::string(bytes.substr(size_t{32} * 6))};
}

bool SignedAuthorization::IsSignedByKey(const evm::Domain& token) const {
  const std::optional<evm::Signature> parsed = evm::Signature::FromBytes(signature);
  return parsed && evm::RecoverSigner(authorization.Digest(token), *parsed) == authorization.from;
}

std::string SignedAuthorization::KeyCallData() const {
  return authorization.CallData(evm::Signature::FromBytes(signature).value());
}

}  // namespace tollbox::payment
