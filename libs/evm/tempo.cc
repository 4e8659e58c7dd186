#include "libs/evm/tempo.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "libs/evm/abi.h"
#include "libs/evm/rlp.h"
#include "libs/evm/signature.h"

namespace tollbox::evm {
namespace {

using Items = std::vector<std::string_view>;

constexpr char kTypeByte = 0x76;
constexpr std::string_view kType(&kTypeByte, 1);

// Places in the transaction's list.
constexpr size_t kChainId = 0;
constexpr size_t kCalls = 4;
constexpr size_t kValidBefore = 8;
constexpr size_t kValidAfter = 9;
constexpr size_t kFeePayerSignature = 11;
constexpr size_t kSignature = 13;

absl::Status ReadCall(std::string_view encoded_calls, TempoTransfer& transfer) {
  const Items calls = rlp::ReadList(encoded_calls).value_or(Items());
  const Items call = calls.size() == 1 ? rlp::ReadList(calls[0]).value_or(Items()) : Items();
  if (call.size() == 3 && rlp::ReadNumber(call[1]) == Word()) {
    const std::string_view token = rlp::ReadBytes(call[0]).value_or("");
    const std::string_view data = rlp::ReadBytes(call[2]).value_or("");
    if (token.size() == 20 && data.size() == transfer.CallData().size()) {
      transfer.token = Address::FromBytes(token);
      transfer.to = Address::FromBytes(data.substr(16, 20));
      transfer.value = Word::FromBytes(data.substr(36, 32));
      transfer.memo = Word::FromBytes(data.substr(68));
      if (data == transfer.CallData()) return absl::OkStatus();
    }
  }
  return absl::InvalidArgumentError("must make one call, to the token's transferWithMemo");
}

absl::Status ReadSignature(const Items& fields, TempoTransfer& transfer) {
  const std::string signed_fields = absl::StrJoin(fields.begin(), fields.end() - 1, "");
  transfer.digest = Hash(absl::StrCat(kType, rlp::List(signed_fields)));
  const std::optional<Signature> signature =
      rlp::ReadBytes(fields.back()).and_then(Signature::FromBytes);
  const std::optional<Address> signer =
      signature ? RecoverSigner(transfer.digest, *signature) : std::nullopt;
  if (!signer || fields.size() != kSignature + 1) {
    return absl::InvalidArgumentError(
        "must be signed by the account's own secp256k1 key, not a passkey or an access key");
  }
  transfer.from = *signer;
  // A node hashes the signature in its usual form.
  transfer.bytes = absl::StrCat(kType, rlp::List(signed_fields + rlp::Bytes(signature->ToBytes())));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TempoTransfer> TempoTransfer::Decode(std::string_view transaction) {
  const absl::Status malformed =
      absl::InvalidArgumentError("must be a signed Tempo transaction, of type 0x76");
  if (!absl::ConsumePrefix(&transaction, kType)) return malformed;
  const Items fields = rlp::ReadList(transaction).value_or(Items());
  if (fields.size() <= kSignature) return malformed;
  const std::optional<Word> chain_id = rlp::ReadNumber(fields[kChainId]);
  const std::optional<Word> valid_after = rlp::ReadNumber(fields[kValidAfter]);
  const std::optional<Word> valid_before = rlp::ReadNumber(fields[kValidBefore]);
  if (!chain_id || !valid_after || !valid_before) return malformed;
  if (fields[kFeePayerSignature] != rlp::Bytes("")) {
    return absl::InvalidArgumentError("must pay its own fee");
  }

  TempoTransfer transfer{
      .chain_id = *chain_id, .valid_after = *valid_after, .valid_before = *valid_before};
  ABSL_RETURN_IF_ERROR(ReadCall(fields[kCalls], transfer));
  ABSL_RETURN_IF_ERROR(ReadSignature(fields, transfer));
  return transfer;
}

std::string TempoTransfer::CallData() const {
  return EncodeCall("transferWithMemo(address,uint256,bytes32)", {Word(to), value, memo});
}

}  // namespace tollbox::evm
