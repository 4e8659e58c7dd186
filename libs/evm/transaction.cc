#include "libs/evm/transaction.h"

#include <absl/strings/str_cat.h>

#include "libs/evm/abi.h"

namespace tollbox::evm::rlp {
namespace {

constexpr size_t kBytesTag = 0x80;
constexpr size_t kListTag = 0xc0;
constexpr size_t kMaxShort = 55;

std::string WithoutLeadingZeros(const Word& number) {
  const std::string_view bytes = number.bytes();
  return std::string(bytes.substr(std::min(bytes.find_first_not_of('\0'), bytes.size())));
}

std::string Wrap(size_t tag, std::string_view payload) {
  if (payload.size() <= kMaxShort) {
    return static_cast<char>(tag + payload.size()) + std::string(payload);
  }
  const std::string size = WithoutLeadingZeros(Word(payload.size()));
  return static_cast<char>(tag + kMaxShort + size.size()) + absl::StrCat(size, payload);
}

struct Item {
  std::string_view encoded;
  std::string_view payload;
};

// The item that `input` starts with.
std::optional<Item> First(std::string_view input) {
  if (input.empty()) return std::nullopt;
  const size_t tag = static_cast<uint8_t>(input[0]);
  if (tag < kBytesTag) return Item{input.substr(0, 1), input.substr(0, 1)};
  size_t size = tag - (tag < kListTag ? kBytesTag : kListTag);
  size_t start = 1;
  if (size > kMaxShort) {
    start += size - kMaxShort;
    size = Word::FromBytes(input.substr(1, start - 1)).Saturated();
  }
  if (start > input.size() || size > input.size() - start) return std::nullopt;
  return Item{input.substr(0, start + size), input.substr(start, size)};
}

}  // namespace

std::string Bytes(std::string_view bytes) {
  const bool stands_for_itself = bytes.size() == 1 && static_cast<uint8_t>(bytes[0]) < kBytesTag;
  return stands_for_itself ? std::string(bytes) : Wrap(kBytesTag, bytes);
}

std::string Number(const Word& number) { return Bytes(WithoutLeadingZeros(number)); }

std::string List(std::string_view encoded_items) { return Wrap(kListTag, encoded_items); }

std::optional<std::string_view> ReadBytes(std::string_view encoded) {
  const std::optional<Item> item = First(encoded);
  if (!item || Bytes(item->payload) != encoded) return std::nullopt;
  return item->payload;
}

std::optional<Word> ReadNumber(std::string_view encoded) {
  const std::optional<std::string_view> bytes = ReadBytes(encoded);
  if (!bytes || bytes->size() > 32 || bytes->starts_with('\0')) return std::nullopt;
  return Word::FromBytes(*bytes);
}

std::optional<std::vector<std::string_view>> ReadList(std::string_view encoded) {
  const std::optional<Item> list = First(encoded);
  if (!list || List(list->payload) != encoded) return std::nullopt;
  std::vector<std::string_view> items;
  for (std::string_view rest = list->payload; !rest.empty();) {
    const std::optional<Item> item = First(rest);
    if (!item) return std::nullopt;
    items.push_back(item->encoded);
    rest.remove_prefix(item->encoded.size());
  }
  return items;
}

}  // namespace tollbox::evm::rlp

namespace tollbox::evm {
namespace {

constexpr std::string_view kEip1559Type = "\x02";

}  // namespace

std::string Transaction::Sign(const PrivateKey& key) const {
  std::string fields;
  for (const int64_t number : {chain_id, nonce, max_priority_fee, max_fee, gas_limit}) {
    fields += rlp::Number(Word(number));
  }
  const std::string no_ether = rlp::Number(Word(0));
  const std::string no_access_list = rlp::List("");
  absl::StrAppend(&fields, rlp::Bytes(to.bytes()), no_ether, rlp::Bytes(data), no_access_list);

  const Signature signature = key.Sign(Hash(absl::StrCat(kEip1559Type, rlp::List(fields))));
  absl::StrAppend(&fields, rlp::Number(Word(signature.odd_y ? 1 : 0)), rlp::Number(signature.r),
                  rlp::Number(signature.s));
  return absl::StrCat(kEip1559Type, rlp::List(fields));
}

}  // namespace tollbox::evm
