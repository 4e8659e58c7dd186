#include "payment-svc/protocols/x402.h"

#include <absl/strings/escaping.h>

#include <random>

#include "common/files/files.h"
#include "common/testing/support.h"
#include "libs/json/json.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using test::Must;

const evm::Network& Sepolia() { return *evm::FindNetwork("base-sepolia"); }

std::string Example() {
  const std::string address = "0x" + std::string(40, '1');
  return json::Write(json::Object{
      {"x402Version", 1},
      {"scheme", "exact"},
      {"network", "base-sepolia"},
      {"payload",
       json::Object{{"signature", "0x00"},
                    {"authorization", json::Object{{"from", address},
                                                   {"to", address},
                                                   {"value", 10000},
                                                   {"validAfter", "0"},
                                                   {"validBefore", "1"},
                                                   {"nonce", "0x" + std::string(64, '2')}}}}}});
}

Answer<Presented> ReadX402(std::string_view value) {
  Headers headers;
  AddHeader(headers, "x-payment", value);
  return X402(1, Sepolia(), {}).Read(headers);
}

class X402Vectors : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Versions, X402Vectors, testing::Values(1, 2));

TEST_P(X402Vectors, GiveTheExpectedDigestAndSigner) {
  REQUIRE_TEST_SET(folder, "payment-vectors");
  const json::Value vector =
      Must(json::Parse(Must(files::Read(folder / absl::StrCat("x402-v", GetParam(), ".json")))));
  Headers headers;
  AddHeader(headers, absl::AsciiStrToLower(vector["header"].Text()), vector["value"].Text());
  const X402 protocol(GetParam(), Sepolia(), {});
  ASSERT_TRUE(protocol.IsIn(headers));
  const auto read = SignedAuthorization::Deserialize(protocol.Read(headers).value().credential);

  const auto stored = SignedAuthorization::Deserialize(read.Serialize());
  const evm::Word digest = stored.authorization.Digest(Sepolia().usdc);
  EXPECT_EQ(Sepolia().usdc.Separator().ToHex(), vector["expected"]["domainSeparator"].Text());
  EXPECT_EQ(digest.ToHex(), vector["expected"]["digest"].Text());
  EXPECT_EQ(evm::RecoverSigner(digest, *evm::Signature::FromBytes(stored.signature))->ToString(),
            vector["expected"]["signer"].Text());
}

TEST(X402, TakesEitherAlphabetAndPlainNumbers) {
  EXPECT_TRUE(ReadX402(absl::Base64Escape(Example())));
  EXPECT_TRUE(ReadX402(absl::WebSafeBase64Escape(Example())));
}

TEST(X402, TellsAMalformedPaymentFromARefusedOne) {
  const auto with = [](std::string_view from, std::string_view to) {
    std::string text = Example();
    return ReadX402(absl::Base64Escape(text.replace(text.find(from), from.size(), to))).error();
  };
  EXPECT_EQ(ReadX402("not base64!").error().status(), 400);
  EXPECT_THAT(with("10000", "-1").detail(), testing::HasSubstr("authorization.value"));
  EXPECT_THAT(with("0x22", "0x").detail(), testing::HasSubstr("authorization.nonce"));
  EXPECT_EQ(with("base-sepolia", "base").code(), reason::kNetwork);
  EXPECT_EQ(with("exact", "upto").code(), reason::kScheme);
}

TEST(X402, ReadsOrRefusesAnyMangledPayment) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text = Example();
    text.replace(random() % text.size(), random() % 4, random() % 3, static_cast<char>(random()));
    const Answer<Presented> read = ReadX402(absl::Base64Escape(text));
    if (!read) EXPECT_THAT(read.error().status(), testing::AnyOf(400, 402)) << text;
  }
}

}  // namespace
}  // namespace tollbox::payment
