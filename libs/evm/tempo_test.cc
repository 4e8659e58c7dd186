#include "libs/evm/tempo.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <random>

#include "common/testing/support.h"
#include "libs/crypto/crypto.h"
#include "libs/crypto/p256.h"
#include "libs/evm/abi.h"
#include "libs/evm/key_signature.h"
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

PrivateKey AccessKey() { return *PrivateKey::Parse(std::string(64, '2')); }

std::string Authorization(const PrivateKey& by, const Address& key, uint64_t chain_id = 0) {
  const std::string terms = rlp::List(rlp::Number(Word(chain_id)) + rlp::Bytes("") +
                                      rlp::Bytes(key.bytes()) + rlp::Number(Word(1000)));
  return rlp::List(terms + rlp::Bytes(by.Sign(Hash(terms)).ToBytes()));
}

// For the account of Key.
std::string SignByAccessKey(std::string_view authorization) {
  std::vector<std::string> fields(13, rlp::Bytes(""));
  fields[4] = rlp::List(Call());
  const std::string joined = absl::StrCat(absl::StrJoin(fields, ""), authorization);
  const std::string account(Key().address().bytes());
  const Word digest = Hash('\x76' + rlp::List(joined));
  const Signature inner = AccessKey().Sign(Hash(absl::StrCat("\x04", digest.bytes(), account)));
  return '\x76' + rlp::List(joined + rlp::Bytes(absl::StrCat("\x04", account, inner.ToBytes())));
}

TEST(TempoTransfer, BelievesOnlyTheAccountsAuthorizationOfThisKeyOnThisChain) {
  const Address key = AccessKey().address();
  const std::pair<std::string, int64_t> cases[] = {{Authorization(Key(), key), 1000},
                                                   {"", 0},
                                                   {Authorization(AccessKey(), key), 0},
                                                   {Authorization(Key(), Address()), 0},
                                                   {Authorization(Key(), key, 5), 0}};
  for (const auto& [authorization, until] : cases) {
    const TempoTransfer transfer = Must(TempoTransfer::Decode(SignByAccessKey(authorization)));
    EXPECT_EQ(transfer.from, Key().address());
    EXPECT_EQ(transfer.access_key.value().id, key);
    EXPECT_EQ(transfer.access_key.value().authorized_until, until);
  }
}

TEST(TempoTransfer, NoMangledOnePassesForAnAuthorizedKeys) {
  const std::string sound = SignByAccessKey(Authorization(Key(), AccessKey().address()));
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = sound;
    bytes.replace(random() % bytes.size(), random() % 3, random() % 3, static_cast<char>(random()));
    const absl::StatusOr<TempoTransfer> transfer = TempoTransfer::Decode(bytes);
    if (!transfer.ok() || !transfer->access_key) continue;
    if (transfer->access_key->authorized_until > 0) EXPECT_EQ(transfer->bytes, sound);
  }
}

// viem's P-256 key and passkey, both with the private key 0x1111..., sign the hash of "tollbox".
constexpr char kP256Signer[] = "0x9F2E642877a9411849763c250e5BB36cc57FEdeA";
constexpr const char* kP256Signatures[] = {
    "0x01a301879b68e988bc51e10b32f1f9f1b262347150a3dca58b851db384ff40f98354e580b1a6e26b6dd73407"
    "5cff94f4eaa137e201a5775ad77f16389b3dfa07350217e617f0b6443928278f96999e69a23a4f2c152bdf6d6c"
    "df66e5b80282d4ed194a7debcb97712d2dda3ca85aa8765a56f45fc758599652f2897c65306e579400",
    "0x02b8e7453371a024daae06f3164492c0afcde134c7747c155b3d83c20de341e85505000000007b2274797065"
    "223a22776562617574686e2e676574222c226368616c6c656e6765223a22313877454b55796f6a304d656e5462"
    "6b5059326c726d6468317a3762393257536a585838516f62775a4445222c226f726967696e223a226874747073"
    "3a2f2f612e6578616d706c65222c2263726f73734f726967696e223a66616c73657d0a68493044663b85b887c6"
    "2c8b788eacc7c644e47c1290dd108a4dc3871978fc503e385b95a1c658e256dac5997d7ca7898d3bc1d0c9e8cb"
    "e09b33230ee84d560217e617f0b6443928278f96999e69a23a4f2c152bdf6d6cdf66e5b80282d4ed194a7debcb"
    "97712d2dda3ca85aa8765a56f45fc758599652f2897c65306e5794"};

TEST(KeySignature, TakesP256AndPasskeysForTheirDigestAloneAndInOneForm) {
  const Word digest = Hash("tollbox");
  for (const char* hex : kP256Signatures) {
    const std::string sound = crypto::FromHex(hex).value();
    EXPECT_EQ(KeySignature::Verify(digest, sound).value().signer.ToString(), kP256Signer);
    EXPECT_FALSE(KeySignature::Verify(Hash("another"), sound));
    for (size_t place = 0; place < sound.size(); ++place) {
      std::string changed = sound;
      changed[place] = static_cast<char>(changed[place] ^ 1);
      EXPECT_FALSE(KeySignature::Verify(digest, changed)) << place;
      EXPECT_FALSE(KeySignature::Verify(digest, sound.substr(0, place)) && place != 65) << place;
    }
  }
}

TEST(KeySignature, RefusesAHighS) {
  std::string high = crypto::FromHex(kP256Signatures[0]).value();
  high.replace(33, 32,
               crypto::FromHex("0xab1a7f4d591d949328cbf8a3006b0b151baf18ac01a043ad74a39227be691e1c")
                   .value());
  EXPECT_TRUE(crypto::VerifyP256(high.substr(65, 64), Hash("tollbox").bytes(), high.substr(1, 64)));
  EXPECT_FALSE(KeySignature::Verify(Hash("tollbox"), high));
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
