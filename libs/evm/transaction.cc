#include "libs/evm/transaction.h"

#include <absl/strings/str_cat.h>

#include "libs/evm/abi.h"

namespace tollbox::evm {
namespace {

constexpr std::string_view kEip1559Type = "\x02";

std::string WithoutLeadingZeros(const Word& number) {
  const std::string_view bytes = number.bytes();
  return std::string(bytes.substr(std::min(bytes.find_first_not_of('\0'), bytes.size())));
}

std::string RlpWrap(size_t tag, std::string_view payload) {
  constexpr size_t kMaxShort = 55;
  if (payload.size() <= kMaxShort)
    return static_cast<char>(tag + payload.size()) + std::string(payload);
  const std::string size = WithoutLeadingZeros(Word(payload.size()));
  return static_cast<char>(tag + kMaxShort + size.size()) + absl::StrCat(size, payload);
}

std::string RlpBytes(std::string_view bytes) {
  const bool stands_for_itself = bytes.size() == 1 && static_cast<uint8_t>(bytes[0]) < 0x80;
  return stands_for_itself ? std::string(bytes) : RlpWrap(0x80, bytes);
}

std::string RlpNumber(const Word& number) { return RlpBytes(WithoutLeadingZeros(number)); }

std::string RlpList(std::string_view encoded_items) { return RlpWrap(0xc0, encoded_items); }

}  // namespace

std::string Transaction::Sign(const PrivateKey& key) const {
  std::string fields;
  for (const int64_t number : {chain_id, nonce, max_priority_fee, max_fee, gas_limit}) {
    fields += RlpNumber(Word(number));
  }
  const std::string no_ether = RlpNumber(Word(0));
  const std::string no_access_list = RlpList("");
  absl::StrAppend(&fields, RlpBytes(to.bytes()), no_ether, RlpBytes(data), no_access_list);

  const Signature signature = key.Sign(Hash(absl::StrCat(kEip1559Type, RlpList(fields))));
  absl::StrAppend(&fields, RlpNumber(Word(signature.odd_y ? 1 : 0)), RlpNumber(signature.r),
                  RlpNumber(signature.s));
  return absl::StrCat(kEip1559Type, RlpList(fields));
}

}  // namespace tollbox::evm
