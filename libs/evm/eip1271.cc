#include "libs/evm/eip1271.h"

#include "libs/evm/abi.h"

namespace tollbox::evm::eip1271 {
namespace {

constexpr std::string_view kFunction = "isValidSignature(bytes32,bytes)";

}  // namespace

std::string CallData(const Word& digest, std::string_view signature) {
  return EncodeCall(kFunction, {digest}, signature);
}

bool Accepted(std::string_view returned) {
  // The padding counts too, or a contract that echoes its input would accept everything.
  return returned.starts_with(EncodeCall(kFunction, {}) + std::string(28, '\0'));
}

bool AwaitsDeployment(std::string_view signature) {
  static const Word suffix =
      *Word::ParseHex("0x6492649264926492649264926492649264926492649264926492649264926492");
  return signature.ends_with(suffix.bytes());
}

}  // namespace tollbox::evm::eip1271
