#include "payment-svc/rails/eip3009/charge.h"

#include "libs/evm/abi.h"
#include "libs/json/json.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

// The specification hashes the two joined, and mppx since 0.13 hashes them as a JSON array.
bool NonceAnswers(const evm::Word& nonce, const Challenge& challenge) {
  return nonce == evm::Hash(challenge.id + challenge.realm) ||
         nonce == evm::Hash(json::Write(json::Array{challenge.id, challenge.realm}));
}

Answer<std::string> ReadEvm(const Challenge& challenge, int64_t asked, const json::Value& payload) {
  if (payload["type"].Text() != "authorization") {
    return std::unexpected(Decline(reason::kMalformed, "payload.type must be authorization."));
  }
  Answer<SignedAuthorization> payment = ReadAuthorization(payload, payload["signature"]);
  if (!payment) return std::unexpected(Decline(reason::kMalformed, payment.error().detail()));
  if (!NonceAnswers(payment->authorization.nonce, challenge)) {
    return std::unexpected(Decline(
        reason::kUnbound, "payload.nonce must be the hash of the challenge's id and realm."));
  }
  if (payment->authorization.value != evm::Word(asked)) return WrongAmount(asked);
  return payment->Serialize();
}

}  // namespace

Charge EvmCharge(const evm::Domain& token, const evm::Address& pay_to, std::string_view network) {
  const auto request = [=](int64_t amount) {
    return TransferRequest(
        token, pay_to, amount,
        json::Object{{"credentialTypes", json::Array{"authorization"}}, {"decimals", 6}});
  };
  return {"evm", kEip3009Method, "with USDC on " + std::string(network), request, ReadEvm};
}

}  // namespace tollbox::payment
