#include "payment-svc/protocols/mpp.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <map>
#include <random>

#include "common/files/files.h"
#include "common/testing/support.h"
#include "libs/evm/tempo.h"
#include "libs/evm/usdc.h"
#include "libs/json/json.h"
#include "payment-svc/rails/eip3009/charge.h"
#include "payment-svc/rails/stripe/api.h"
#include "payment-svc/rails/tempo/tempo.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using json::Object;
using json::Value;
using test::Must;

constexpr std::string_view kSecret = "test-only-challenge-secret-0123456789";

const evm::Domain& Usdc() { return evm::FindNetwork("base-sepolia")->usdc; }

Mpp Server(std::string_view secret = kSecret) {
  return {std::string(secret),
          {EvmCharge(Usdc(), {}), TempoCharge(Usdc(), {}), StripeCharge("profile_test")},
          absl::UnixEpoch};
}

Answer<Presented> Read(std::string_view authorization, std::string_view secret = kSecret) {
  Headers headers;
  AddHeader(headers, "authorization", authorization);
  return Server(secret).Read(headers);
}

Answer<Presented> Reply(const Value& challenge, const Value& payload) {
  return Read("Payment " + EncodeForMpp(Object{{"challenge", challenge}, {"payload", payload}}));
}

// By method, each as a credential would echo it.
Value Challenges(int64_t amount, std::string_view key_id = "") {
  v1::Purchase purchase;
  purchase.set_resource_url("https://exec.example:8402/exec");
  purchase.mutable_caller()->set_key_id(key_id);
  Value body;
  Headers headers;
  Server().Offer({purchase, amount, absl::Minutes(5), ""}, body, headers);
  Value challenges;
  for (const job::v1::Header& header : headers) {
    Value echo;
    const std::string text = absl::StrReplaceAll(header.value(), {{"Payment ", ""}, {"\"", ""}});
    for (const std::string_view parameter : absl::StrSplit(text, ", ")) {
      const std::pair<std::string, std::string> pair = absl::StrSplit(parameter, '=');
      echo.Set(pair.first, pair.second);
    }
    challenges.Set(echo["method"].Text(), echo);
  }
  return challenges;
}

Value Vector(const std::filesystem::path& file) {
  return Must(json::Parse(Must(files::Read(file))));
}

TEST(MppVectors, EvmTakesBothFormsOfNonce) {
  REQUIRE_TEST_SET(folder, "payment-vectors");
  for (const char* file : {"mpp-evm-mppx-0.11.0.json", "mpp-evm-mppx-0.17.4.json"}) {
    const Value vector = Vector(folder / file);
    const Value& expected = vector["expected"];
    const auto payment =
        SignedAuthorization::Deserialize(Read(vector["value"].Text()).value().credential);
    EXPECT_EQ(payment.authorization.Digest(Usdc()).ToHex(), expected["digest"].Text());
    EXPECT_EQ(payment.authorization.from.ToString(), expected["signer"].Text());
    EXPECT_TRUE(payment.IsSignedByKey(Usdc()));

    const Challenge challenge = Challenge::FromJson(vector["decoded"]["challenge"]);
    EXPECT_EQ(challenge.IdUnder(kSecret), expected["challengeId"].Text());
    EXPECT_EQ(challenge.ToHeader(), vector["offer"]["wwwAuthenticate"].Text());
    EXPECT_EQ(EncodeForMpp(EvmCharge(Usdc(), payment.authorization.to).request(10'000)),
              challenge.request);
  }
}

TEST(MppVectors, TempoGivesTheSignerTheHashAndTheMemo) {
  REQUIRE_TEST_SET(folder, "payment-vectors");
  const Value vector = Vector(folder / "mpp-tempo-pull.json");
  const Value& expected = vector["expected"];
  const auto transfer =
      Must(evm::TempoTransfer::Decode(Read(vector["authorization"].Text()).value().credential));
  EXPECT_EQ(transfer.digest.ToHex(), expected["signPayload"].Text());
  EXPECT_EQ(transfer.from.ToString(), expected["signer"].Text());
  EXPECT_EQ(evm::Hash(transfer.bytes).ToHex(), expected["txHash"].Text());
  EXPECT_EQ(transfer.memo.ToHex(), expected["memo"].Text());
  EXPECT_EQ(transfer.valid_before.Saturated(), expected["tx"]["validBefore"].AsInteger());
  EXPECT_EQ(Reply(Challenges(10'000)["tempo"], vector["decoded"]["payload"]).error().code(),
            reason::kUnbound);
}

// Stripe's own libraries for this version of its API take the token only in payment_method_data.
TEST(MppVectors, StripeIsSentWhatMppxSendsItWithTheTokenInItsDocumentedPlace) {
  REQUIRE_TEST_SET(folder, "payment-vectors");
  const Value vector = Vector(folder / "mpp-stripe.json");
  const Value& expected = vector["expected"]["stripeRequest"];
  const auto card = CardToken::Deserialize(Read(vector["authorization"].Text()).value().credential);
  const auto request = StripeApi("", "").ChargeRequest(card, "card:1");

  EXPECT_EQ(request.url, expected["path"].Text());
  std::map<std::string, std::string> headers(request.headers.begin(), request.headers.end());
  EXPECT_EQ(headers["Idempotency-Key"], expected["idempotencyKey"].Text());
  EXPECT_EQ(headers["Stripe-Version"], expected["stripeVersion"].Text());
  Value form = Object{{"metadata[mpp_sdk]", "mppx/0.17.4"}};
  for (const std::string_view field : absl::StrSplit(request.body, '&')) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(field, '=');
    form.Set(pair.first, pair.second);
  }
  Value wanted = expected["form"];
  wanted.Erase("shared_payment_granted_token");
  wanted.Set("payment_method_data[shared_payment_granted_token]", card.token);
  wanted.Set("metadata[tollbox_payment]", "card:1");
  EXPECT_EQ(json::Canonical(form), json::Canonical(wanted));
  EXPECT_EQ(EncodeForMpp(StripeCharge("profile_test").request(5'000'000)),
            vector["decoded"]["challenge"]["request"].Text());
}

TEST(Mpp, OffersACardOnlyForWholeCentsFromFifty) {
  EXPECT_TRUE(Challenges(490'000)["stripe"].IsNull());
  EXPECT_TRUE(Challenges(500'001)["stripe"].IsNull());
  EXPECT_EQ(Challenges(500'000)["stripe"]["realm"].Text(), "exec.example:8402");
  EXPECT_NE(Challenges(1)["evm"]["id"], Challenges(1)["evm"]["id"]);
}

TEST(Mpp, RefusesAChallengeThatWasChanged) {
  const Value challenge = Challenges(500'000, "alice")["stripe"];
  const Value payload = Object{{"spt", "spt_1"}};
  const Presented presented = Reply(challenge, payload).value();
  EXPECT_EQ(presented.offer_expires, absl::FromUnixSeconds(300));
  EXPECT_EQ(presented.offered_to_key, "alice");

  for (const char* name : {"id", "realm", "request", "expires", "digest", "opaque"}) {
    Value changed = challenge;
    changed.Set(name, Challenges(900'000)["stripe"]["request"]);
    EXPECT_EQ(Reply(changed, payload).error().code(), reason::kChallenge) << name;
  }
  const Value whole = Object{{"challenge", challenge}, {"payload", payload}};
  EXPECT_EQ(Read("payment  " + EncodeForMpp(whole), "another").error().code(), reason::kChallenge);
}

TEST(Mpp, RefusesATokenThatWouldChangeStripesForm) {
  for (const char* token : {"spt_1&amount=1", "spt_1\r\nA: b", "pm_1", ""}) {
    EXPECT_EQ(Reply(Challenges(500'000)["stripe"], Object{{"spt", token}}).error().code(),
              reason::kMalformed);
  }
}

TEST(Mpp, ReadsOrRefusesAnyMangledCredential) {
  const Value challenges = Challenges(500'000);
  const Value payload = Object{{"spt", "spt_1"}, {"type", "transaction"}, {"signature", "0x76c0"}};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const Value& challenge = challenges.AsObject()->at(round % 3).second;
    std::string text = json::Write(Object{{"challenge", challenge}, {"payload", payload}});
    text.replace(random() % text.size(), random() % 4, random() % 3, static_cast<char>(random()));
    const Answer<Presented> read = Read("Payment " + absl::WebSafeBase64Escape(text));
    if (read) {
      EXPECT_EQ(CardToken::Deserialize(read->credential).cents, 50) << text;
    } else {
      EXPECT_THAT(read.error().status(), testing::AnyOf(400, 402)) << text;
    }
  }
}

}  // namespace
}  // namespace tollbox::payment
