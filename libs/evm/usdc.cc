#include "libs/evm/usdc.h"

#include <absl/strings/str_cat.h>

namespace tollbox::evm {

std::string Network::Caip2() const { return absl::StrCat("eip155:", usdc.chain_id); }

std::span<const Network> KnownNetworks() {
  static const Network networks[] = {
      {"base",
       {"USD Coin", "2", 8453, *Address::Parse("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913")}},
      {"base-sepolia",
       {"USDC", "2", 84532, *Address::Parse("0x036CbD53842c5426634e7929541eC2318f3dCF7e")}},
  };
  return networks;
}

const Network* FindNetwork(std::string_view name) {
  for (const Network& network : KnownNetworks()) {
    if (network.name == name || network.Caip2() == name) return &network;
  }
  return nullptr;
}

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
