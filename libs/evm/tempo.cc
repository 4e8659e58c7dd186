#include "libs/evm/tempo.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <limits>
#include <vector>

#include "libs/evm/abi.h"
#include "libs/evm/key_signature.h"
#include "libs/evm/transaction.h"

namespace tollbox::evm {
namespace {

using Items = std::vector<std::string_view>;

constexpr char kTypeByte = 0x76;
constexpr std::string_view kType(&kTypeByte, 1);
// An access key's signature is this, the account, and the key's own signature.
constexpr std::string_view kKeychain = "\x04";
constexpr size_t kKeychainBytes = 21;

// Places in the transaction's list. The signature comes last, and a key's authorization is
// optional.
constexpr size_t kChainId = 0;
constexpr size_t kCalls = 4;
constexpr size_t kValidBefore = 8;
constexpr size_t kValidAfter = 9;
constexpr size_t kFeePayerSignature = 11;
constexpr size_t kKeyAuthorization = 13;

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

// An authorization is its terms and their signature. The terms are the chain, the key's type and
// id, and then perhaps an expiry and limits, which the chain enforces.
int64_t AuthorizedUntil(std::string_view authorization, const TempoTransfer& transfer,
                        const Address& key) {
  const Items parts = rlp::ReadList(authorization).value_or(Items());
  const Items terms = parts.size() == 2 ? rlp::ReadList(parts[0]).value_or(Items()) : Items();
  if (terms.size() < 3 || rlp::ReadNumber(terms[0]) != transfer.chain_id ||
      rlp::ReadBytes(terms[2]) != key.bytes()) {
    return 0;
  }
  const std::optional<KeySignature> signature =
      KeySignature::Verify(Hash(parts[0]), rlp::ReadBytes(parts[1]).value_or(""));
  const std::optional<Word> expiry = terms.size() > 3 ? rlp::ReadNumber(terms[3]) : Word();
  if (!signature || signature->signer != transfer.from || !expiry) return 0;
  return *expiry == Word() ? std::numeric_limits<int64_t>::max() : expiry->Saturated();
}

absl::Status ReadSignature(const Items& fields, TempoTransfer& transfer) {
  const std::string signed_fields = absl::StrJoin(fields.begin(), fields.end() - 1, "");
  transfer.digest = Hash(absl::StrCat(kType, rlp::List(signed_fields)));
  const std::string_view written = rlp::ReadBytes(fields.back()).value_or("");
  // No signature of 65 bytes has an envelope, whatever its first byte is.
  const bool by_access_key = written.starts_with(kKeychain) && written.size() > 65;
  const std::string_view keychain = written.substr(0, by_access_key ? kKeychainBytes : 0);
  const std::string_view account = keychain.substr(by_access_key ? 1 : 0);
  const std::optional<KeySignature> signature = KeySignature::Verify(
      by_access_key ? Hash(absl::StrCat(kKeychain, transfer.digest.bytes(), account))
                    : transfer.digest,
      written.substr(keychain.size()));
  if (!signature) {
    return absl::InvalidArgumentError(
        "must be validly signed by a secp256k1 or P-256 key or a passkey, which is the account's "
        "own or one of its access keys");
  }
  transfer.from = by_access_key ? Address::FromBytes(account) : signature->signer;
  if (by_access_key) {
    const bool has_authorization = fields.size() == kKeyAuthorization + 2;
    transfer.access_key = {
        signature->signer,
        has_authorization ? AuthorizedUntil(fields[kKeyAuthorization], transfer, signature->signer)
                          : 0};
  }
  // A node hashes the signature in its usual form.
  transfer.bytes = absl::StrCat(
      kType, rlp::List(signed_fields + rlp::Bytes(absl::StrCat(keychain, signature->bytes))));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TempoTransfer> TempoTransfer::Decode(std::string_view transaction) {
  const absl::Status malformed =
      absl::InvalidArgumentError("must be a signed Tempo transaction, of type 0x76");
  if (!absl::ConsumePrefix(&transaction, kType)) return malformed;
  const Items fields = rlp::ReadList(transaction).value_or(Items());
  if (fields.size() <= kKeyAuthorization || fields.size() > kKeyAuthorization + 2) return malformed;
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
