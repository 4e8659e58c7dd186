#include <random>

#include "common/testing/support.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/evm/signature.h"
#include "libs/evm/transaction.h"
#include "libs/evm/usdc.h"

namespace tollbox::evm {
namespace {

// The first account of anvil.
PrivateKey TestKey() {
  return *PrivateKey::Parse("ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80");
}

TEST(Networks, HaveTheDomainsOfTheDeployedTokens) {
  EXPECT_EQ(FindNetwork("base")->usdc.Separator().ToHex(),
            "0x02fa7265e7c5d81118673727957699e4d68f74cd74b7db77da710fe8a2c7834f");
  EXPECT_EQ(FindNetwork("eip155:84532")->usdc.Separator().ToHex(),
            "0x71f17a3b2ff373b803d70a5a07c046c1a2bc8e89c09ef722fcb047abe94c9818");
}

TEST(Signature, RecoversItsSignerAndNoOneElse) {
  const PrivateKey key = TestKey();
  EXPECT_EQ(key.address().ToString(), "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266");
  const Signature signature = key.Sign(Hash("a"));
  EXPECT_EQ(RecoverSigner(Hash("a"), *Signature::FromBytes(signature.ToBytes())), key.address());
  EXPECT_NE(RecoverSigner(Hash("b"), signature), key.address());
  EXPECT_EQ(RecoverSigner(Hash("a"), Signature{}), std::nullopt);
}

TEST(Signature, RefusesItsMirrorImage) {
  Signature mirrored = TestKey().Sign(Hash("a"));
  std::string s =
      *crypto::FromHex("0xfffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141");
  for (int i = 31, borrow = 0; i >= 0; --i) {
    const int digit =
        static_cast<uint8_t>(s[i]) - static_cast<uint8_t>(mirrored.s.bytes()[i]) - borrow;
    s[i] = static_cast<char>(digit);
    borrow = digit < 0;
  }
  mirrored.s = Word::FromBytes(s);
  mirrored.odd_y = !mirrored.odd_y;
  EXPECT_EQ(RecoverSigner(Hash("a"), mirrored), std::nullopt);
}

TEST(Transaction, IsSignedAsViemSignsIt) {
  const Transaction transaction{.chain_id = 84532,
                                .nonce = 0,
                                .max_priority_fee = 127,
                                .max_fee = 2'000'000'000,
                                .gas_limit = 128,
                                .to = TestKey().address(),
                                .data = std::string(300, 'x')};
  EXPECT_EQ(Hash(transaction.Sign(TestKey())).ToHex(),
            "0x96b19ad2ce65536e1443335c932bab88bbc4d1cf6a09f9e9e54e1bdc730c6d6c");
}

TEST(Word, ReadsDecimalsUpToItsSize) {
  const std::string largest =
      "115792089237316195423570985008687907853269984665640564039457584007913129639935";
  EXPECT_EQ(Word::ParseDecimal(largest), Word::FromBytes(std::string(32, '\xff')));
  EXPECT_EQ(Word::ParseDecimal(largest)->Saturated(), INT64_MAX);
  EXPECT_EQ(Word::ParseDecimal(largest.substr(0, largest.size() - 1) + "6"), std::nullopt);
  for (const char* bad : {"", "-1", "1.0", "1e3", "0x1", " 1"}) {
    EXPECT_EQ(Word::ParseDecimal(bad), std::nullopt) << bad;
  }
}

TEST(Dollars, SurviveARoundTrip) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 1000; ++round) {
    const auto units = static_cast<int64_t>(random() >> (16 + random() % 48));
    EXPECT_EQ(ParseDollars(FormatDollars(units)), units);
    EXPECT_EQ(Word::ParseDecimal(std::to_string(units))->Saturated(), units);
  }
  EXPECT_EQ(FormatDollars(10'000), "0.01");
  EXPECT_EQ(ParseDollars("$.5"), 500'000);
  for (const char* bad : {"", ".", "-1", "0.0000001", "1,5", "1e2"}) {
    EXPECT_EQ(ParseDollars(bad), std::nullopt) << bad;
  }
}

TEST(Abi, ReadsNoFurtherThanItWasGiven) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const std::string returned =
        Encode({Word(random() % 100), Word(random() % 100), Word(random() % 40)})
            .substr(random() % 3);
    EXPECT_LE(DecodeString(returned).value_or("").size(), returned.size());
  }
  EXPECT_EQ(DecodeString(Encode({Word(32), Word(2)}) + "hi" + std::string(30, '\0')), "hi");
  EXPECT_EQ(DecodeString(Encode({Word(32), Word(UINT64_MAX)})), std::nullopt);
}

}  // namespace
}  // namespace tollbox::evm
