#include "payment-svc/rails/erc7710/grant.h"

#include <random>

#include "common/files/files.h"
#include "common/testing/support.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/rails/erc7710/delegation.h"

namespace tollbox::payment::erc7710 {
namespace {

using evm::Word;
using test::Must;
using testing::HasSubstr;

evm::Address AddressOf(const json::Value& text) { return evm::Address::Parse(text.Text()).value(); }
std::string BytesOf(const json::Value& text) { return crypto::FromHex(text.Text()).value(); }
evm::Address Numbered(char number) { return evm::Address::FromBytes(std::string(20, number)); }

Terms TermsOf(const json::Value& daily) {
  const json::Array& caveats = *daily["delegation"]["caveats"].AsArray();
  return {.contracts = {.period_transfer = AddressOf(caveats[1]["enforcer"]),
                        .value_lte = AddressOf(caveats[0]["enforcer"])},
          .delegate = AddressOf(daily["delegation"]["delegate"]),
          .token = AddressOf(daily["expected"]["terms"]["tokenAddress"]),
          .payee = AddressOf(daily["expected"]["payTo"])};
}

TEST(Erc7710Vectors, ADailyLimitFromTheKit) {
  REQUIRE_TEST_SET(folder, "payment-vectors");
  const json::Value daily = Must(json::Parse(Must(files::Read(folder / "erc7710-daily.json"))));
  const json::Value& expected = daily["expected"];
  const Terms terms = TermsOf(daily);
  const Grant grant = Grant::Read(BytesOf(daily["permissionContext"]), terms).value();

  EXPECT_EQ(grant.hash.ToHex(), expected["delegationHash"].Text());
  EXPECT_EQ(grant.wallet, AddressOf(daily["delegation"]["delegator"]));
  EXPECT_EQ(std::to_string(grant.daily_limit), expected["terms"]["periodAmount"].Text());
  EXPECT_EQ(absl::ToUnixSeconds(grant.starts), expected["terms"]["startDate"].AsInteger());
  EXPECT_EQ(RedeemCallData(grant.context, terms.token, terms.payee, 10'000),
            BytesOf(expected["redeemCalldataFor10000"]));
}

TEST(Erc7710Vectors, AChainOfDelegationsIsDecodedAndRefused) {
  REQUIRE_TEST_SET(folder, "payment-vectors");
  const json::Value vector = Must(json::Parse(Must(files::Read(folder / "erc7710-x402.json"))));
  const json::Value payment = DecodeObject(vector["value"].Text(), "").value();
  const std::string context = BytesOf(payment["payload"]["permissionContext"]);

  const std::vector<Delegation> chain = DecodeContext(context).value();
  const json::Array& expected = *vector["expected"].AsArray();
  ASSERT_EQ(chain.size(), expected.size());
  for (size_t i = 0; i < chain.size(); ++i) {
    EXPECT_EQ(chain[i].Hash().ToHex(), expected[i]["delegationHash"].Text());
  }
  EXPECT_THAT(Grant::Read(context, {}).error().detail(), HasSubstr("one delegation"));
}

class GrantTest : public testing::Test {
 protected:
  // One root delegation, unsigned.
  static std::string Context(const evm::Address& delegate, const std::vector<Caveat>& caveats) {
    std::string offsets;
    std::string items;
    for (const auto& [enforcer, terms] : caveats) {
      offsets += Word(32 * caveats.size() + items.size()).bytes();
      const std::string encoded = evm::EncodeBytes(terms);
      items += evm::Encode({Word(enforcer), Word(96), Word(96 + encoded.size())}) + encoded +
               evm::EncodeBytes("");
    }
    const Word root = Word::FromBytes(std::string(32, '\xff'));
    return evm::Encode({Word(32), Word(1), Word(32), Word(delegate), Word(Numbered(20)), root,
                        Word(224), Word(), Word(192), Word(), Word(caveats.size())}) +
           offsets + items;
  }

  Caveat Limit(const evm::Address& token, uint64_t amount, uint64_t period, uint64_t start) const {
    return {terms_.contracts.period_transfer,
            std::string(token.bytes()) + evm::Encode({Word(amount), Word(period), Word(start)})};
  }

  Answer<Grant> Read(const std::vector<Caveat>& caveats) const {
    return Grant::Read(Context(terms_.delegate, caveats), terms_);
  }

  const Terms terms_ = {
      {Numbered(1), Numbered(2), Numbered(3), Numbered(4), Numbered(5), Numbered(6), Numbered(7)},
      Numbered(10),
      Numbered(11),
      Numbered(12)};
  const Caveat daily_ = Limit(terms_.token, 5, 86'400, 1);
};

TEST_F(GrantTest, TakesTheEarliestExpiryAndAPinnedPayee) {
  const auto until = [&](uint64_t time) {
    return Caveat{terms_.contracts.timestamp, evm::Encode({Word(time)})};
  };
  const Caveat payee = {terms_.contracts.allowed_calldata,
                        evm::Encode({Word(4), Word(terms_.payee)})};
  EXPECT_EQ(Read({until(70), daily_, until(0), until(90), payee}).value().expires,
            absl::FromUnixSeconds(70));
}

TEST_F(GrantTest, RefusesWhatItCannotHonour) {
  const std::pair<std::vector<Caveat>, const char*> cases[] = {
      {{}, "must have a daily limit"},
      {{daily_, daily_}, "one limit"},
      {{daily_, {Numbered(9), ""}}, "cannot honour"},
      {{{daily_.enforcer, "short"}}, "116 bytes"},
      {{Limit(Numbered(9), 5, 86'400, 1)}, "tokenAddress"},
      {{Limit(terms_.token, 0, 86'400, 1)}, "periodAmount"},
      {{Limit(terms_.token, 5, 60, 1)}, "periodDuration"},
      {{Limit(terms_.token, 5, 86'400, 1'800'000'000'000)}, "startDate"},
      {{daily_, {terms_.contracts.timestamp, ""}}, "32 bytes"},
      {{daily_, {terms_.contracts.allowed_calldata, evm::Encode({Word(36), Word()})}}, "payee"},
  };
  for (const auto& [caveats, words] : cases) {
    EXPECT_THAT(Read(caveats).error_or(Problem()).detail(), HasSubstr(words));
  }
  EXPECT_THAT(Grant::Read(Context(Numbered(9), {daily_}), terms_).error_or(Problem()).detail(),
              HasSubstr("delegate must be"));
}

TEST_F(GrantTest, ADamagedContextNeverPassesForTheSameDelegationOnOtherTerms) {
  const std::string sound = Context(terms_.delegate, {daily_, {terms_.contracts.nonce, "n"}});
  const Grant original = Grant::Read(sound, terms_).value();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = sound;
    damaged[random() % damaged.size() | (round % 2 == 0 ? 31 : 0)] = static_cast<char>(random());
    if (round % 5 == 0) damaged.resize(random() % damaged.size());
    const Answer<Grant> grant = Grant::Read(damaged, terms_);
    refused += grant ? 0 : 1;
    if (!grant || grant->hash != original.hash) continue;
    ASSERT_EQ(grant->period_terms, original.period_terms);
    ASSERT_EQ(grant->wallet, original.wallet);
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace tollbox::payment::erc7710
