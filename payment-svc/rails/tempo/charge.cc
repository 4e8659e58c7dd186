#include "payment-svc/rails/tempo/charge.h"

#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "libs/evm/tempo.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

// A tag, a version, the realm, ten bytes that are the client's own, and the challenge.
bool MemoAnswers(const evm::Word& memo, const Challenge& challenge) {
  const auto print = [](std::string_view text, size_t size) {
    return crypto::Keccak256({text}).substr(0, size);
  };
  return memo.bytes().starts_with(print("mpp", 4) + '\1' + print(challenge.realm, 10)) &&
         memo.bytes().ends_with(print(challenge.id, 7));
}

Answer<std::string> ReadTempo(const Challenge& challenge, int64_t asked,
                              const json::Value& payload) {
  if (payload["type"].Text() != "transaction") {
    return std::unexpected(
        Decline(reason::kMalformed, "payload.type must be transaction: pay in pull mode."));
  }
  absl::StatusOr<evm::TempoTransfer> transfer =
      evm::TempoTransfer::Decode(crypto::FromHex(payload["signature"].Text()).value_or(""));
  if (!transfer.ok()) {
    return std::unexpected(Decline(
        reason::kMalformed, absl::StrCat("payload.signature ", transfer.status().message(), ".")));
  }
  if (!MemoAnswers(transfer->memo, challenge)) {
    return std::unexpected(
        Decline(reason::kUnbound, "The transfer's memo must name the challenge's realm and id."));
  }
  if (transfer->value != evm::Word(asked)) return WrongAmount(asked);
  return std::move(transfer->bytes);
}

}  // namespace

Charge TempoCharge(const evm::Domain& token, const evm::Address& pay_to) {
  // In push mode the money would move before the request could be refused.
  const auto request = [=](int64_t amount) {
    return TransferRequest(token, pay_to, amount,
                           json::Object{{"supportedModes", json::Array{"pull"}}});
  };
  return {"tempo", "tempo", "on Tempo", request, ReadTempo};
}

}  // namespace tollbox::payment
