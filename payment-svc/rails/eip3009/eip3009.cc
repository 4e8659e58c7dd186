#include "payment-svc/rails/eip3009/eip3009.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"
#include "libs/evm/dollars.h"
#include "libs/evm/signature.h"
#include "payment-svc/rails/eip3009/charge.h"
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

DirectRail::Traits TraitsOn(const ChainSettings& chain) {
  return {.charge = EvmCharge(chain.network.usdc, chain.pay_to, chain.network.name),
          .name = chain.Name(),
          .refund_unit = chain.gas_key ? 1 : 0,
          // Longer than a block of Base usually takes to become final on Ethereum.
          .reversible_for = absl::Hours(1),
          .audits_by_transaction = true};
}

absl::Status CheckWorthItsGas(const Chain& chain, const Refund& refund, const Block& head) {
  constexpr double kTransferGas = 80'000;
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, chain.sender()->gas().MarketFees(head));
  if (!fees) return absl::UnavailableError("fees are above payment.max_fee_gwei");
  const double ether = kTransferGas * static_cast<double>(head.base_fee + fees->priority) / 1e18;
  if (ether * static_cast<double>(chain.settings().ether_dollars) <=
      static_cast<double>(refund.amount) / 1e6) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      "its gas would cost more than it returns; `tollbox refund` sends it all the same");
}

absl::Status CheckWalletCovers(const Token& token, const evm::Address& wallet, int64_t amount) {
  ABSL_ASSIGN_OR_RETURN(const int64_t balance, token.Balance(wallet, At::Latest()));
  if (balance >= amount) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("a refund is paid from the gas wallet: send at least ",
                   evm::FormatDollars(amount - balance), " USDC to ", wallet.ToString(), " first"));
}

}  // namespace

void ConfigureEip3009(const config::Section& payment, RailsConfig& config) {
  const NewSubmitter submitter =
      payment.Has("facilitator") ? ConfigureFacilitator(payment.Child("facilitator")) : NewSettler;
  config.openers.emplace_back([submitter](const Backend& backend) {
    return std::make_unique<Eip3009>(submitter(backend), backend);
  });
}

Eip3009::Eip3009(std::unique_ptr<Submitter> submitter, const Backend& backend)
    : DirectRail(TraitsOn(backend.chain.settings())),
      chain_(backend.chain),
      settings_(chain_.settings()),
      node_(chain_.node()),
      token_(chain_.token()),
      submitter_(std::move(submitter)),
      authorizations_(node_, token_),
      database_(backend.database),
      clock_(backend.clock) {}

absl::Status Eip3009::CheckSetup() const {
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  return submitter_->CheckSetup();
}

Task<Answer<Claim>> Eip3009::Verify(const std::string& credential) {
  const SignedAuthorization payment = SignedAuthorization::Deserialize(credential);
  const evm::TransferAuthorization& authorization = payment.authorization;
  const evm::Domain& domain = token_.domain();
  Claim claim{.payer = authorization.from.ToString(),
              .method = std::string(kEip3009Method),
              .rail = traits().name,
              .credential = credential,
              .expires = TimeOf(authorization.valid_before)};
  claim.id = absl::StrCat(settings_.network.Caip2(), ":", domain.contract.ToString(), ":",
                          claim.payer, ":", authorization.nonce.ToHex());
  claim.terms.set_amount(authorization.value.Saturated());
  claim.terms.mutable_details()->insert({{"network", settings_.network.Caip2()},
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
  return node_.WalletAccepts(authorization.from, authorization.Digest(token), signature,
                             token.contract);
}

Task<Funds> Eip3009::Inspect(const Claim& claim, const Bill& bill) {
  const SignedAuthorization payment = SignedAuthorization::Deserialize(claim.credential);
  if (std::optional<Problem> wrong = CheckTerms(payment.authorization, bill)) {
    co_return Funds{.unusable = std::move(wrong)};
  }
  if (!claim.by_smart_wallet) {
    const absl::StatusOr<std::optional<Funds>> screened = co_await submitter_->Screen(payment);
    if (!screened.ok()) co_return Funds{.unusable = ChainIsDown(screened.status())};
    if (*screened) co_return **screened;
  }
  absl::StatusOr<Funds> funds = co_await readers_.Run([&] { return AskChain(payment); });
  co_return funds.ok() ? *std::move(funds) : Funds{.unusable = ChainIsDown(funds.status())};
}

std::optional<Problem> Eip3009::CheckTerms(const evm::TransferAuthorization& authorization,
                                           const Bill& bill) const {
  if (authorization.to != settings_.pay_to) {
    return Decline(reason::kPayee,
                   absl::StrCat("authorization.to must be ", settings_.pay_to.ToString(), "."));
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

  const ContractCall transfer = authorizations_.Transfer(settings_.pay_to, payment);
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
  ABSL_ASSIGN_OR_RETURN(funds.unpayable, submitter_->Obstacle(payment, head));
  return funds;
}

absl::StatusOr<DirectRail::Finality> Eip3009::Recheck(const Payment& paid, int64_t block) {
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(bool shown, ShowsPayment(paid, block));
  if (shown) return Finality::kStands;
  const SignedAuthorization payment = SignedOf(paid);
  absl::Status sent =
      node_.Read(authorizations_.Transfer(settings_.pay_to, payment), At::Pending()).status();
  if (sent.ok()) sent = submitter_->Resubmit(payment);
  if (sent.ok()) return Finality::kBeingCollectedAgain;
  if (!absl::IsAborted(sent)) return sent;

  // The token also refuses it when a transaction that pays us is about to be mined, or just was.
  ABSL_ASSIGN_OR_RETURN(const bool taken,
                        authorizations_.IsSpent(payment.authorization, At::Pending()));
  ABSL_ASSIGN_OR_RETURN(const bool mined,
                        authorizations_.IsSpent(payment.authorization, At::Latest()));
  if (taken && !mined) return Finality::kBeingCollectedAgain;
  ABSL_ASSIGN_OR_RETURN(shown, ShowsPayment(paid, block));
  return shown ? Finality::kStands : Finality::kUndone;
}

absl::Status Eip3009::PrepareRefund(Refund& refund, int64_t outstanding) const {
  const std::optional<evm::Address> recipient = evm::Address::Parse(refund.recipient);
  if (!recipient) return absl::FailedPreconditionError("this job's payer is not a wallet");
  const evm::PrivateKey& key = *settings_.gas_key;
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  if (!refund.ordered) ABSL_RETURN_IF_ERROR(CheckWorthItsGas(chain_, refund, head));
  ABSL_RETURN_IF_ERROR(CheckWalletCovers(token_, key.address(), outstanding + refund.amount));
  const evm::TransferAuthorization authorization{
      .from = key.address(),
      .to = *recipient,
      .value = evm::Word(refund.amount),
      .valid_before = evm::Word(UINT64_MAX),
      .nonce = evm::Hash("tollbox refund " + refund.job_id)};
  const evm::Signature signature = key.Sign(authorization.Digest(token_.domain()));
  refund.credential = SignedAuthorization{authorization, signature.ToBytes()}.Serialize();
  refund.checked_block = head.number;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Arrived>> Eip3009::PayRefund(const Refund& refund) {
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  ABSL_ASSIGN_OR_RETURN(const Block confirmed, chain_.ConfirmedBlock(head, refund.amount));
  const Payment sought{.claim = {.credential = refund.credential},
                       .checked_block = refund.checked_block};
  ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations_.FateAt(sought, confirmed));
  if (const auto* arrived = std::get_if<Arrived>(&fate)) return *arrived;

  const auto transfer = SignedAuthorization::Deserialize(refund.credential);
  ABSL_ASSIGN_OR_RETURN(const bool spent,
                        authorizations_.IsSpent(transfer.authorization, At::Pending()));
  if (spent) return std::nullopt;
  // An earlier gas key may have signed it. That signature never expires, so a second one from
  // today's key could pay the refund twice.
  Sender& sender = *chain_.sender();
  const absl::Status sent =
      sender.SendUnlessPending(authorizations_.Transfer(sender.gas().address(), transfer));
  if (absl::IsAborted(sent)) {
    ABSL_RETURN_IF_ERROR(CheckWalletCovers(token_, transfer.authorization.from, refund.amount));
  }
  ABSL_RETURN_IF_ERROR(sent);
  return std::nullopt;
}

}  // namespace tollbox::payment
