#include "libs/evm/abi.h"

#include <absl/log/absl_check.h>
#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"

namespace tollbox::evm {
namespace {

Word HashStruct(std::string_view type, std::initializer_list<Word> members) {
  return Hash(absl::StrCat(Hash(type).bytes(), Encode(members)));
}

}  // namespace

Word Hash(std::string_view bytes) { return Word::FromBytes(crypto::Keccak256({bytes})); }

std::string Encode(std::initializer_list<Word> words) {
  std::string bytes;
  for (const Word& word : words) bytes += word.bytes();
  return bytes;
}

std::string EncodeBytes(std::string_view bytes) {
  return absl::StrCat(Word(bytes.size()).bytes(), bytes, std::string(-bytes.size() % 32, '\0'));
}

std::string EncodeCall(std::string_view function, std::initializer_list<Word> arguments) {
  return absl::StrCat(Hash(function).bytes().substr(0, 4), Encode(arguments));
}

std::string EncodeCall(std::string_view function, std::initializer_list<Word> arguments,
                       std::string_view bytes) {
  const Word offset(32 * (arguments.size() + 1));
  return absl::StrCat(EncodeCall(function, arguments), offset.bytes(), EncodeBytes(bytes));
}

std::optional<Word> DecodeWord(std::string_view returned) {
  if (returned.size() < 32) return std::nullopt;
  return Word::FromBytes(returned.substr(0, 32));
}

std::optional<std::string> DecodeString(std::string_view returned) {
  const std::optional<Word> offset = DecodeWord(returned);
  if (!offset || *offset > Word(returned.size())) return std::nullopt;
  returned.remove_prefix(offset->Saturated());
  const std::optional<Word> size = DecodeWord(returned);
  if (!size || *size > Word(returned.size() - 32)) return std::nullopt;
  return std::string(returned.substr(32, size->Saturated()));
}

Word Domain::Separator() const {
  return HashStruct(
      "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)",
      {Hash(name), Hash(version), Word(chain_id), Word(contract)});
}

Word Domain::Digest(std::string_view type, std::initializer_list<Word> members) const {
  return Hash("\x19\x01" + Encode({Separator(), HashStruct(type, members)}));
}

}  // namespace tollbox::evm

namespace tollbox::evm::multicall {
namespace {

constexpr size_t kWordBytes = 32;

// Keccak-256 of the code that is deployed on public chains, and of viem's build of the same source,
// which the local chain has.
constexpr std::array<std::string_view, 2> kCodeHashes = {
    "0xd5c15df687b16f2ff992fc8d767b4216323184a2bbc6ee2f9c398c318e770891",
    "0x5a29a1eb2f59e45e4249b938c8192cac0d2bd32398e1afa03f302a867db692ea"};

// What the offset in `data`'s word number `index` points to. Empty if either lies outside.
std::string_view Follow(std::string_view data, size_t index) {
  if (data.size() < kWordBytes * (index + 1)) return {};
  const Word offset = Word::FromBytes(data.substr(kWordBytes * index, kWordBytes));
  return offset > Word(data.size()) ? std::string_view() : data.substr(offset.Saturated());
}

}  // namespace

Address Contract() {
  static const Address address = *Address::Parse("0xcA11bde05977b3631167028862bE2a173976CA11");
  return address;
}

bool IsItsCode(std::string_view code) {
  return std::ranges::contains(kCodeHashes, Hash(code).ToHex());
}

std::string EncodeAggregate(std::span<const Call> calls) {
  const Word may_fail(1);
  std::string offsets;
  std::string tuples;
  for (const auto& [to, data] : calls) {
    offsets += Word(kWordBytes * calls.size() + tuples.size()).bytes();
    tuples += Encode({Word(to), may_fail, Word(3 * kWordBytes)}) + EncodeBytes(data);
  }
  return absl::StrCat(
      EncodeCall("aggregate3((address,bool,bytes)[])", {Word(kWordBytes), Word(calls.size())}),
      offsets, tuples);
}

std::optional<std::vector<Outcome>> DecodeAggregate(std::string_view returned, size_t count) {
  const std::string_view array = Follow(returned, 0);
  if (DecodeWord(array) != Word(count)) return std::nullopt;
  std::vector<Outcome> outcomes;
  for (size_t index = 0; index < count; ++index) {
    const std::string_view tuple = Follow(array.substr(kWordBytes), index);
    const std::string_view bytes = Follow(tuple, 1);
    const std::optional<Word> size = DecodeWord(bytes);
    if (!size || *size > Word(bytes.size() - kWordBytes)) return std::nullopt;
    const bool succeeded = DecodeWord(tuple) == Word(1);
    outcomes.push_back(succeeded ? Outcome(bytes.substr(kWordBytes, size->Saturated()))
                                 : std::nullopt);
  }
  return outcomes;
}

Call EtherBalance(const Address& account) {
  return {Contract(), EncodeCall("getEthBalance(address)", {Word(account)})};
}

std::string CodelessProbe(std::span<const Address> accounts) {
  constexpr char kIsZero = 0x15;
  constexpr char kExtCodeSize = 0x3b;
  constexpr char kStoreByte = 0x53;
  constexpr char kPush1 = 0x60;
  constexpr char kPush20 = 0x73;
  constexpr char kReturn = '\xf3';
  ABSL_CHECK_LT(accounts.size(), 256U);
  std::string code;
  char index = 0;
  for (const Address& account : accounts) {
    code += kPush20;
    code += account.bytes();
    code += {kExtCodeSize, kIsZero, kPush1, index++, kStoreByte};
  }
  code += {kPush1, index, kPush1, 0, kReturn};
  return code;
}

}  // namespace tollbox::evm::multicall
