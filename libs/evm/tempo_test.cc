#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <random>

#include "common/testing/support.h"
#include "libs/evm/abi.h"
#include "libs/evm/signature.h"
#include "libs/evm/transaction.h"

namespace tollbox::evm {
namespace {

using test::FailsWith;
using test::Must;

PrivateKey Key() { return *PrivateKey::Parse(std::string(64, '1')); }

std::string Call(std::string_view data = TempoTransfer{.value = Word(7)}.CallData()) {
  return rlp::List(rlp::Bytes(std::string(20, 't')) + rlp::Bytes("") + rlp::Bytes(data));
}

std::string Sign(std::string_view calls, std::string_view fee_payer = "") {
  std::vector<std::string> fields(13, rlp::Bytes(""));
  fields[4] = rlp::List(calls);
  fields[11] = rlp::Bytes(fee_payer);
  const std::string joined = absl::StrJoin(fields, "");
  const Signature signature = Key().Sign(Hash('\x76' + rlp::List(joined)));
  return '\x76' + rlp::List(joined + rlp::Bytes(signature.ToBytes()));
}

TEST(TempoTransfer, IsTheSameHoweverItsSignatureIsWritten) {
  std::string other = Sign(Call());
  other.back() = static_cast<char>(other.back() - 27);
  const TempoTransfer transfer = Must(TempoTransfer::Decode(other));
  EXPECT_EQ(transfer.from, Key().address());
  EXPECT_EQ(transfer.value, Word(7));
  EXPECT_EQ(transfer.bytes, Sign(Call()));
}

TEST(TempoTransfer, RefusesWhatDoesAnythingElse) {
  const std::pair<std::string, const char*> cases[] = {
      {Sign(Call() + Call()), "one call"},
      {Sign(Call(std::string(100, 'x'))), "one call"},
      {Sign(Call(), std::string(1, '\0')), "own fee"},
      {Sign(Call()) + "x", "type 0x76"},
      {"", "type 0x76"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_THAT(TempoTransfer::Decode(bytes),
                FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
}

TEST(TempoTransfer, NoMangledOnePassesForTheSigners) {
  const std::string sound = Sign(Call());
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = sound;
    bytes.replace(random() % bytes.size(), random() % 3, random() % 3, static_cast<char>(random()));
    const absl::StatusOr<TempoTransfer> transfer = TempoTransfer::Decode(bytes);
    if (transfer.ok() && transfer->from == Key().address()) EXPECT_EQ(transfer->bytes, sound);
  }
}

TEST(Rlp, ReadsOnlyTheShortestForm) {
  for (const size_t size : {0, 1, 55, 56, 255, 256, 70'000}) {
    const std::string bytes(size, 'a');
    EXPECT_EQ(rlp::ReadBytes(rlp::Bytes(bytes)), bytes);
  }
  for (const char* encoded : {"\x81\x01", "\xb8\x02xy", "\x83xy", "\xc0", "\xbf\xff\xff"}) {
    EXPECT_EQ(rlp::ReadBytes(encoded), std::nullopt);
  }
  EXPECT_EQ(rlp::ReadNumber(std::string(1, '\0')), std::nullopt);
  EXPECT_EQ(rlp::ReadList("\xc2\x83x"), std::nullopt);
}

TEST(Word, WritesDecimalsAsItReadsThem) {
  for (const char* text :
       {"0", "10000",
        "115792089237316195423570985008687907853269984665640564039457584007913129639935"}) {
    EXPECT_EQ(Word::ParseDecimal(text)->ToDecimal(), text);
  }
}

TEST(Eip1271, AnEchoOfTheQuestionIsNoYes) {
  EXPECT_TRUE(eip1271::Accepted("\x16\x26\xba\x7e" + std::string(28, '\0')));
  EXPECT_FALSE(eip1271::Accepted(eip1271::CallData(Hash("digest"), "signature")));
  EXPECT_FALSE(eip1271::Accepted(""));
}

}  // namespace
}  // namespace tollbox::evm
