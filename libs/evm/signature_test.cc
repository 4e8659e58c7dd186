#include "libs/evm/signature.h"

#include <gtest/gtest.h>

#include <random>

#include "libs/evm/abi.h"

namespace tollbox::evm {
namespace {

std::string WrappedByErc6492(std::string_view factory_call, std::string_view signature) {
  const std::string call = EncodeBytes(factory_call);
  std::string wrapped = Encode({Word(7), Word(96), Word(96 + call.size())}) + call;
  wrapped += EncodeBytes(signature);
  for (int pair = 0; pair < 16; ++pair) wrapped += "\x64\x92";
  return wrapped;
}

TEST(Erc6492, UnwrapsASignatureOfAnyLengthAndNothingElse) {
  for (size_t size = 0; size < 200; ++size) {
    const std::string inner(size, 's');
    EXPECT_EQ(eip1271::Unwrap(WrappedByErc6492(std::string(200 - size, 'f'), inner)), inner);
    EXPECT_EQ(eip1271::Unwrap(inner), std::nullopt);
  }
}

TEST(Erc6492, ADamagedWrappingGivesNoBytesFromOutsideIt) {
  std::mt19937 random(6492);
  for (int round = 0; round < 5000; ++round) {
    std::string wrapped = WrappedByErc6492("deploy", std::string(65, 's'));
    wrapped[random() % wrapped.size()] = static_cast<char>(random());
    if (round % 2 == 0) wrapped.erase(0, random() % wrapped.size());
    EXPECT_TRUE(wrapped.contains(eip1271::Unwrap(wrapped).value_or("")));
  }
}

}  // namespace
}  // namespace tollbox::evm
