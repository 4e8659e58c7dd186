#include "payment-svc/protocols/sign_in.h"

#include <absl/strings/escaping.h>

#include <random>

#include "common/testing/support.h"
#include "libs/json/json.h"

namespace tollbox::payment {
namespace {

class SignInTest : public testing::Test {
 protected:
  static constexpr std::string_view kUrl = "https://Exec.example:443/sign-in";

  SignInWithX ServerWith(std::string secret) {
    return {std::move(secret), *evm::FindNetwork("base"), {}, [this] { return now_; }};
  }

  json::Value AnswerTo(const SignInWithX& issuer, std::string_view url = kUrl) {
    const json::Value offer = DecodeObject(issuer.Challenge(url).headers(0).value(), "").value();
    json::Value proof = offer["extensions"]["sign-in-with-x"]["info"];
    proof.Set("address", evm::Address().ToString());
    proof.Set("chainId", "eip155:8453");
    proof.Set("signature", "0x01");
    return proof;
  }

  Answer<SignInProof> Send(const json::Value& proof) const {
    return server_.Read(absl::Base64Escape(json::Write(proof)), kUrl);
  }

  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  const SignInWithX server_ = ServerWith("secret");
};

TEST_F(SignInTest, NamesItsDomainAsAClientWouldAndNeverRepeatsANonce) {
  EXPECT_EQ(AnswerTo(server_)["domain"].Text(), "exec.example");
  EXPECT_EQ(AnswerTo(server_, "http://a.example:443/sign-in")["domain"].Text(), "a.example:443");
  EXPECT_NE(AnswerTo(server_)["nonce"], AnswerTo(server_)["nonce"]);
}

TEST_F(SignInTest, AChallengeLastsFiveMinutesAndCannotBeRenewed) {
  json::Value proof = AnswerTo(server_);
  now_ += absl::Seconds(299);
  EXPECT_TRUE(Send(proof));
  now_ += absl::Seconds(1);
  EXPECT_THAT(Send(proof).error().detail(), testing::HasSubstr("expired"));

  for (const char* name : {"issuedAt", "expirationTime"}) proof.Set(name, AnswerTo(server_)[name]);
  EXPECT_THAT(Send(proof).error().detail(), testing::HasSubstr("The nonce"));
}

TEST_F(SignInTest, RefusesAnotherServersChallenge) {
  EXPECT_THAT(Send(AnswerTo(ServerWith("another"))).error().detail(),
              testing::HasSubstr("The nonce"));
  EXPECT_THAT(Send(AnswerTo(server_, "https://other.example/sign-in")).error().detail(),
              testing::HasSubstr("The domain"));
}

TEST_F(SignInTest, NoMangledProofHasAnotherNonceOrALaterExpiry) {
  const json::Value proof = AnswerTo(server_);
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text = json::Write(proof);
    text.replace(random() % text.size(), random() % 4, random() % 3, static_cast<char>(random()));
    const Answer<SignInProof> read = server_.Read(absl::Base64Escape(text), kUrl);
    if (read) {
      EXPECT_EQ(read->nonce, proof["nonce"].Text()) << text;
      EXPECT_EQ(read->expires, now_ + absl::Minutes(5)) << text;
    } else {
      EXPECT_EQ(read.error().status(), 401) << text;
    }
  }
}

}  // namespace
}  // namespace tollbox::payment
