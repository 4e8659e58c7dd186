#include <absl/strings/str_cat.h>

#include <random>

#include "common/testing/support.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/abi.h"

namespace tollbox::evm::multicall {
namespace {

// What the contract returns for these outcomes. A failure's reason is "no".
std::string Returned(const std::vector<Outcome>& outcomes) {
  std::string offsets;
  std::string tuples;
  for (const Outcome& outcome : outcomes) {
    const std::string data = outcome.value_or("no");
    offsets += Word(32 * outcomes.size() + tuples.size()).bytes();
    absl::StrAppend(&tuples, Encode({Word(outcome ? 1 : 0), Word(64), Word(data.size())}), data,
                    std::string(-data.size() % 32, '\0'));
  }
  return absl::StrCat(Encode({Word(32), Word(outcomes.size())}), offsets, tuples);
}

TEST(Multicall, EncodesAsViemDoes) {
  const std::vector<Call> calls = {{Contract(), "abc"}, {Address(), std::string(32, 'x')}, {}};
  const std::string encoded = EncodeAggregate(calls);
  EXPECT_EQ(crypto::ToHex(encoded.substr(0, 4)), "0x82ad56cb");
  EXPECT_EQ(Hash(encoded).ToHex(),
            "0xa5d68ad534aa7820d29ea65e702e10a35e85e1f7fa067f31d25ea232db5fc70c");
}

TEST(Multicall, DecodesEachOutcomeAndNothingThatIsCutShort) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<Outcome> outcomes(random() % 5);
    for (Outcome& outcome : outcomes) {
      if (random() % 3 != 0) outcome = std::string(random() % 70, static_cast<char>(random()));
    }
    const std::string returned = Returned(outcomes);
    EXPECT_EQ(DecodeAggregate(returned, outcomes.size()), outcomes);
    EXPECT_EQ(DecodeAggregate(returned, outcomes.size() + 1), std::nullopt);
    const std::string cut = returned.substr(0, random() % (returned.size() - 31));
    EXPECT_EQ(DecodeAggregate(cut, outcomes.size()), std::nullopt);
  }
}

TEST(Multicall, FollowsNoOffsetOrLengthOutOfTheReply) {
  const std::string sound = Returned({"abc"});
  for (const size_t word : {0, 1, 2, 4, 5}) {
    for (const Word& wild : {Word(sound.size()), Word(UINT64_MAX), Hash("")}) {
      EXPECT_EQ(DecodeAggregate(std::string(sound).replace(32 * word, 32, wild.bytes()), 1),
                std::nullopt)
          << word;
    }
  }
}

TEST(Multicall, AnEmptyAccountIsNotIt) { EXPECT_FALSE(IsItsCode("")); }

}  // namespace
}  // namespace tollbox::evm::multicall
