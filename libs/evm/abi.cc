#include "libs/evm/abi.h"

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
