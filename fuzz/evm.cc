// RLP, ABI and what is built on them. No value may have two encodings.

#include <absl/log/absl_check.h>
#include <absl/strings/str_join.h>

#include "fuzz/target.h"
#include "libs/evm/abi.h"
#include "libs/evm/tempo.h"
#include "libs/evm/transaction.h"
#include "payment-svc/rails/erc7710/delegation.h"

namespace tollbox::fuzz {
namespace {

using evm::Word;
namespace rlp = evm::rlp;

void CheckRlp(std::string_view input) {
  ABSL_CHECK(rlp::ReadBytes(rlp::Bytes(input)) == input);
  std::vector<std::string_view> pending = {input};
  while (!pending.empty()) {
    const std::string_view item = pending.back();
    pending.pop_back();
    if (const auto bytes = rlp::ReadBytes(item)) ABSL_CHECK_EQ(rlp::Bytes(*bytes), item);
    if (const auto number = rlp::ReadNumber(item)) ABSL_CHECK_EQ(rlp::Number(*number), item);
    if (const auto items = rlp::ReadList(item)) {
      ABSL_CHECK_EQ(rlp::List(absl::StrJoin(*items, "")), item);
      pending.insert(pending.end(), items->begin(), items->end());
    }
  }
}

void CheckTempo(std::string_view input) {
  const absl::StatusOr<evm::TempoTransfer> transfer = evm::TempoTransfer::Decode(input);
  if (!transfer.ok()) return;
  // What we broadcast must be what we checked.
  const evm::TempoTransfer sent = evm::TempoTransfer::Decode(transfer->bytes).value();
  ABSL_CHECK(sent.bytes == transfer->bytes && sent.digest == transfer->digest &&
             sent.from == transfer->from && sent.CallData() == transfer->CallData());
}

void CheckAbi(std::string_view input) {
  const std::string encoded = evm::Encode({Word(32)}) + evm::EncodeBytes(input);
  ABSL_CHECK(evm::DecodeString(encoded) == input);
  if (const auto text = evm::DecodeString(input)) ABSL_CHECK(input.contains(*text));
  for (const auto& outcome : evm::multicall::DecodeAggregate(input, 2).value_or({})) {
    ABSL_CHECK(input.contains(outcome.value_or("")));
  }
  for (const auto& delegation : payment::erc7710::DecodeContext(input).value_or({})) {
    ABSL_CHECK(input.contains(delegation.delegator.bytes()));
    for (const auto& caveat : delegation.caveats) ABSL_CHECK(input.contains(caveat.terms));
  }
}

void CheckText(std::string_view input) {
  for (const auto& word : {Word::ParseDecimal(input), Word::ParseQuantity(input)}) {
    if (!word) continue;
    ABSL_CHECK(Word::ParseDecimal(word->ToDecimal()) == word &&
               Word::ParseHex(word->ToHex()) == word);
  }
  if (const auto address = evm::Address::Parse(input)) {
    ABSL_CHECK(evm::Address::Parse(address->ToString()) == address);
  }
}

}  // namespace

void Try(std::string_view input) {
  CheckRlp(input);
  CheckTempo(input);
  CheckAbi(input);
  CheckText(input);
}

}  // namespace tollbox::fuzz
