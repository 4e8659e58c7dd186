#include "libs/evm/eip3009.h"

namespace tollbox::evm {

Word TransferAuthorization::Digest(const Domain& token) const {
  return token.Digest(
      "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,"
      "uint256 validBefore,bytes32 nonce)",
      {Word(from), Word(to), value, valid_after, valid_before, nonce});
}

std::string TransferAuthorization::CallData(const Signature& signature) const {
  return EncodeCall(
      "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,uint8,bytes32,"
      "bytes32)",
      {Word(from), Word(to), value, valid_after, valid_before, nonce,
       Word(signature.odd_y ? 28 : 27), signature.r, signature.s});
}

std::string TransferAuthorization::WalletCallData(std::string_view signature) const {
  return EncodeCall(
      "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,bytes)",
      {Word(from), Word(to), value, valid_after, valid_before, nonce}, signature);
}

}  // namespace tollbox::evm
