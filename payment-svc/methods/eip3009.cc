#include "payment-svc/methods/eip3009.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"
#include "libs/evm/eip1271.h"
#include "payment-svc/chain/wallet_signature.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

constexpr size_t kMaxSignatureBytes = 4096;

Problem WrongSignature(const evm::Domain& token) {
  return Decline(
      reason::kSignature,
      absl::StrCat("The signature is not that of authorization.from. Sign for the token \"",
                   token.name, "\", version ", token.version, ", on chain ", token.chain_id, "."));
}

Problem ChainIsDown(const absl::Status& cause) {
  log::Warning("cannot check a payment", {{"cause", cause}});
  return CannotSettle("the chain cannot be read");
}

}  // namespace

Eip3009::Eip3009(const ChainSettings& chain, const Node& node, const Token& token,
                 Submitter& submitter, const Backend& backend)
    : chain_(chain),
      node_(node),
      token_(token),
      submitter_(submitter),
      authorizations_(node, token),
      database_(backend.database),
      clock_(backend.clock) {}

absl::Status Eip3009::CheckRail() const {
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  return submitter_.CheckSetup();
}

bool Eip3009::Takes(const Credential& credential) const {
  return std::holds_alternative<SignedAuthorization>(credential);
}

Task<Answer<Claim>> Eip3009::Verify(const Credential& credential) {
  const auto& payment = std::get<SignedAuthorization>(credential);
  const evm::TransferAuthorization& authorization = payment.authorization;
  const evm::Domain& domain = token_.domain();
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
  claim.by_smart_wallet = !payment.IsSignedByKey(domain);
  if (claim.by_smart_wallet) {
    CO_RETURN_IF_REFUSED(co_await VerifyWallet(payment, claim));
  }
  co_return claim;
}

Task<Answer<>> Eip3009::VerifyWallet(const SignedAuthorization& payment, const Claim& claim) {
  if (evm::eip1271::AwaitsDeployment(payment.signature)) {
    co_return std::unexpected(Decline(
        reason::kSignature, "This smart wallet is not deployed yet. Deploy it, and sign again."));
  }
  const absl::StatusOr<bool> valid = co_await readers_.Run([&]() -> absl::StatusOr<bool> {
    // What was charged can be replayed while the chain is down, or after the wallet changed hands.
    ABSL_ASSIGN_OR_RETURN(const std::optional<Payment> known, database_.Transact([&](auto& sql) {
      return Payment::Find(sql, claim.id);
    }));
    if (known && known->claim.credential == claim.credential) return true;
    return AskWallet(payment);
  });
  if (!valid.ok()) co_return std::unexpected(ChainIsDown(valid.status()));
  if (!*valid) co_return std::unexpected(WrongSignature(token_.domain()));
  co_return {};
}

absl::StatusOr<bool> Eip3009::AskWallet(const SignedAuthorization& payment) const {
  const auto& [authorization, signature] = payment;
  if (signature.size() > kMaxSignatureBytes) return false;
  const evm::Domain& token = token_.domain();
  return WalletAccepts(node_, authorization.from, authorization.Digest(token), signature,
                       token.contract);
}

Task<Funds> Eip3009::Inspect(const Claim& claim, const Bill& bill) {
  const SignedAuthorization payment = SignedAuthorization::Deserialize(claim.credential);
  if (std::optional<Problem> wrong = CheckTerms(payment.authorization, bill)) {
    co_return Funds{.unusable = std::move(wrong)};
  }
  if (!claim.by_smart_wallet) {
    const absl::StatusOr<std::optional<Funds>> screened = co_await submitter_.Screen(payment);
    if (!screened.ok()) co_return Funds{.unusable = ChainIsDown(screened.status())};
    if (*screened) co_return **screened;
  }
  absl::StatusOr<Funds> funds = co_await readers_.Run([&] { return AskChain(payment); });
  co_return funds.ok() ? *std::move(funds) : Funds{.unusable = ChainIsDown(funds.status())};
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

  const ContractCall transfer = authorizations_.Transfer(chain_.pay_to, payment);
  const absl::Status trial = node_.Read(transfer, At::Pending()).status();
  if (absl::IsAborted(trial)) {
    ABSL_ASSIGN_OR_RETURN(const bool spent,
                          authorizations_.IsSpent(payment.authorization, At::Pending()));
    (spent ? funds.unusable : funds.unpayable) =
        Decline(spent ? reason::kSpent : reason::kRejected);
    return funds;
  }
  ABSL_RETURN_IF_ERROR(trial);
  if (!payment.IsSignedByKey(token_.domain())) {
    ABSL_ASSIGN_OR_RETURN(const int64_t gas, node_.EstimateGas(transfer));
    if (gas > kMostTransferGas) {
      funds.unpayable =
          Decline(reason::kRejected, absl::StrCat("A transfer from this wallet takes more than ",
                                                  kMostTransferGas, " gas. Pay from another."));
      return funds;
    }
  }
  ABSL_ASSIGN_OR_RETURN(funds.unpayable, submitter_.Obstacle(payment, head));
  return funds;
}

}  // namespace tollbox::payment
