#include "libs/evm/transaction.h"

#include <absl/strings/str_cat.h>

#include "libs/evm/abi.h"
#include "libs/evm/rlp.h"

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
