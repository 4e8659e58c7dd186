#include "payment-svc/protocols/mpp_charges.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using json::Array;
using json::Object;
using json::Value;

constexpr int64_t kFewestCardCents = 50;
// With the challenge's id, it must fit in Stripe's idempotency key.
constexpr size_t kMaxTokenBytes = 200;

std::unexpected<Problem> No(std::string_view reason, std::string_view detail) {
  return std::unexpected(Decline(reason, detail));
}

std::unexpected<Problem> WrongAmount(int64_t asked) {
  return No(reason::kAmount, absl::StrCat("The payment must be for exactly ", asked, "."));
}

Value OnChain(const evm::Domain& token, const evm::Address& pay_to, int64_t amount, Value details) {
  details.Set("chainId", token.chain_id);
  return Object{{"amount", absl::StrCat(amount)},
                {"currency", token.contract.ToString()},
                {"recipient", pay_to.ToString()},
                {"methodDetails", std::move(details)}};
}

// The specification hashes the two joined, and mppx since 0.13 hashes them as a JSON array.
bool NonceAnswers(const evm::Word& nonce, const Challenge& challenge) {
  return nonce == evm::Hash(challenge.id + challenge.realm) ||
         nonce == evm::Hash(json::Write(Array{challenge.id, challenge.realm}));
}

Answer<Credential> ReadEvm(const Challenge& challenge, int64_t asked, const Value& payload) {
  if (payload["type"].Text() != "authorization") {
    return No(reason::kMalformed, "payload.type must be authorization.");
  }
  Answer<SignedAuthorization> payment = ReadAuthorization(payload, payload["signature"]);
  if (!payment) return No(reason::kMalformed, payment.error().detail());
  if (!NonceAnswers(payment->authorization.nonce, challenge)) {
    return No(reason::kUnbound, "payload.nonce must be the hash of the challenge's id and realm.");
  }
  if (payment->authorization.value != evm::Word(asked)) return WrongAmount(asked);
  return *std::move(payment);
}

// A tag, a version, the realm, ten bytes that are the client's own, and the challenge.
bool MemoAnswers(const evm::Word& memo, const Challenge& challenge) {
  const auto print = [](std::string_view text, size_t size) {
    return crypto::Keccak256({text}).substr(0, size);
  };
  return memo.bytes().starts_with(print("mpp", 4) + '\1' + print(challenge.realm, 10)) &&
         memo.bytes().ends_with(print(challenge.id, 7));
}

Answer<Credential> ReadTempo(const Challenge& challenge, int64_t asked, const Value& payload) {
  if (payload["type"].Text() != "transaction") {
    return No(reason::kMalformed, "payload.type must be transaction: pay in pull mode.");
  }
  absl::StatusOr<evm::TempoTransfer> transfer =
      evm::TempoTransfer::Decode(crypto::FromHex(payload["signature"].Text()).value_or(""));
  if (!transfer.ok()) {
    return No(reason::kMalformed,
              absl::StrCat("payload.signature ", transfer.status().message(), "."));
  }
  if (!MemoAnswers(transfer->memo, challenge)) {
    return No(reason::kUnbound, "The transfer's memo must name the challenge's realm and id.");
  }
  if (transfer->value != evm::Word(asked)) return WrongAmount(asked);
  return *std::move(transfer);
}

Answer<Credential> ReadStripe(const Challenge& challenge, int64_t asked, const Value& payload) {
  const std::string_view token = payload["spt"].Text();
  if (!token.starts_with("spt_") || token.size() > kMaxTokenBytes ||
      !std::ranges::all_of(token, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    return No(reason::kMalformed, "payload.spt must be a shared payment token, such as spt_123.");
  }
  return CardToken{.token = std::string(token), .challenge_id = challenge.id, .cents = asked};
}

}  // namespace

Charge EvmCharge(const evm::Domain& token, const evm::Address& pay_to) {
  const auto request = [=](int64_t amount) {
    return OnChain(token, pay_to, amount,
                   Object{{"credentialTypes", Array{"authorization"}}, {"decimals", 6}});
  };
  return {"evm", request, ReadEvm};
}

Charge TempoCharge(const evm::Domain& token, const evm::Address& pay_to) {
  // In push mode the money would move before the request could be refused.
  const auto request = [=](int64_t amount) {
    return OnChain(token, pay_to, amount, Object{{"supportedModes", Array{"pull"}}});
  };
  return {"tempo", request, ReadTempo};
}

Charge StripeCharge(const std::string& network_id) {
  const auto request = [=](int64_t amount) -> Value {
    if (amount % kUnitsPerCent != 0 || amount / kUnitsPerCent < kFewestCardCents) return nullptr;
    return Object{{"amount", absl::StrCat(amount / kUnitsPerCent)},
                  {"currency", "usd"},
                  {"methodDetails",
                   Object{{"networkId", network_id}, {"paymentMethodTypes", Array{"card"}}}}};
  };
  return {"stripe", request, ReadStripe};
}

std::vector<Charge> ChargesOn(const ChainSettings& chain) {
  std::vector charges = {EvmCharge(chain.network.usdc, chain.pay_to)};
  if (chain.tempo) charges.push_back(TempoCharge(chain.tempo->token, chain.tempo->pay_to));
  if (chain.stripe) charges.push_back(StripeCharge(chain.stripe->network_id));
  return charges;
}

}  // namespace tollbox::payment
