#include "payment-svc/methods/eip3009.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"
#include "payment-svc/holds/reasons.h"

namespace tollbox::payment {
namespace {

// Later times than the year 9999 mean never.
absl::Time TimeOf(const evm::Word& seconds) {
  return seconds.Saturated() < 253'402'300'800 ? absl::FromUnixSeconds(seconds.Saturated())
                                               : absl::InfiniteFuture();
}

}  // namespace

Eip3009::Eip3009(const ChainSettings& chain, const Node& node, const Token& token,
                 const GasWallet& gas, Clock clock, std::function<void()> wake_settler)
    : chain_(chain),
      node_(node),
      token_(token),
      gas_(gas),
      authorizations_(node, token),
      clock_(std::move(clock)),
      wake_settler_(std::move(wake_settler)) {}

bool Eip3009::Takes(const Credential& credential) const {
  return std::holds_alternative<SignedAuthorization>(credential);
}

Task<Answer<Claim>> Eip3009::Verify(const Credential& credential) {
  const auto& payment = std::get<SignedAuthorization>(credential);
  const evm::TransferAuthorization& authorization = payment.authorization;
  const evm::Domain& domain = token_.domain();
  const std::optional<evm::Signature> signature = evm::Signature::FromBytes(payment.signature);
  if (!signature ||
      evm::RecoverSigner(authorization.Digest(domain), *signature) != authorization.from) {
    co_return std::unexpected(Decline(
        reason::kSignature,
        absl::StrCat("The signature is not that of authorization.from. Sign for the token \"",
                     domain.name, "\", version ", domain.version, ", on chain ", domain.chain_id,
                     ".")));
  }

  Claim claim{.payer = authorization.from.ToString(),
              .method = std::string(kEip3009Method),
              .rail = chain_.Rail(),
              .credential = payment.Serialize(),
              .expires = TimeOf(authorization.valid_before)};
  claim.id = absl::StrCat(chain_.network.Caip2(), ":", domain.contract.ToString(), ":", claim.payer,
                          ":", authorization.nonce.ToHex());
  claim.terms.set_amount(authorization.value.Saturated());
  claim.terms.mutable_details()->insert({{"network", chain_.network.Caip2()},
                                         {"asset", domain.contract.ToString()},
                                         {"payer", claim.payer},
                                         {"payTo", authorization.to.ToString()},
                                         {"nonce", authorization.nonce.ToHex()}});
  co_return claim;
}

Task<Funds> Eip3009::Inspect(const Claim& claim, const Bill& bill) {
  const SignedAuthorization payment = SignedAuthorization::Deserialize(claim.credential);
  if (std::optional<Problem> wrong = CheckTerms(payment.authorization, bill)) {
    co_return Funds{.unusable = std::move(wrong)};
  }
  absl::StatusOr<Funds> funds = co_await readers_.Run([&] { return AskChain(payment); });
  if (funds.ok()) co_return *std::move(funds);
  log::Warning("cannot check a payment", {{"cause", funds.status()}});
  co_return Funds{.unusable = CannotSettle("the chain cannot be read")};
}

std::optional<Problem> Eip3009::CheckTerms(const evm::TransferAuthorization& authorization,
                                           const Bill& bill) const {
  if (authorization.to != chain_.pay_to) {
    return Decline(reason::kPayee,
                   absl::StrCat("authorization.to must be ", chain_.pay_to.ToString(), "."));
  }
  if (authorization.value != evm::Word(bill.amount)) {
    return Decline(reason::kAmount,
                   absl::StrCat("authorization.value must be exactly ", bill.amount, "."));
  }
  const absl::Time now = clock_();
  if (TimeOf(authorization.valid_after) > now) {
    return Decline(reason::kTooEarly, "authorization.validAfter must be in the past.");
  }
  const absl::Duration needed = bill.run_time + kSettlingMargin;
  if (TimeOf(authorization.valid_before) < now + needed) {
    return Decline(
        reason::kExpired,
        absl::StrCat("authorization.validBefore must be at least ", absl::ToInt64Seconds(needed),
                     " seconds from now, so that the payment outlasts the job."));
  }
  return std::nullopt;
}

absl::StatusOr<Funds> Eip3009::AskChain(const SignedAuthorization& payment) const {
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  Funds funds{.block = head.number};
  ABSL_ASSIGN_OR_RETURN(funds.balance,
                        token_.Balance(payment.authorization.from, At::Number(head.number)));

  const absl::Status trial =
      node_.Read(authorizations_.Transfer(gas_.address(), payment), At::Pending()).status();
  if (absl::IsAborted(trial)) {
    ABSL_ASSIGN_OR_RETURN(const bool spent,
                          authorizations_.IsSpent(payment.authorization, At::Pending()));
    (spent ? funds.unusable : funds.unpayable) =
        Decline(spent ? reason::kSpent : reason::kRejected);
    return funds;
  }
  ABSL_RETURN_IF_ERROR(trial);
  ABSL_ASSIGN_OR_RETURN(funds.unpayable, gas_.Obstacle(head));
  return funds;
}

}  // namespace tollbox::payment
