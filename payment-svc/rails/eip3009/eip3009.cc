#include "payment-svc/rails/eip3009/eip3009.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/async/latch.h"
#include "common/telemetry/log.h"
#include "libs/evm/dollars.h"
#include "libs/evm/signature.h"
#include "payment-svc/rails/eip3009/charge.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

constexpr size_t kMaxSignatureBytes = 4096;
// The token wants a block that is later than validAfter, so a payment that is good from this very
// second waits for one. Base makes a block every two seconds.
constexpr absl::Duration kClockPatience = absl::Seconds(4);

Problem WrongSignature(const evm::Domain& token) {
  return Decline(
      reason::kSignature,
      absl::StrCat("The signature is not that of authorization.from. Sign for the token \"",
                   token.name, "\", version ", token.version, ", at ", token.contract.ToString(),
                   " on chain ", token.chain_id, "."));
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
          .audits_by_transaction = true,
          .lists_purchases = !chain.gas_key};
}

absl::Status CheckWorthItsGas(const Chain& chain, const Refund& refund, const Block& head) {
  const GasWallet& gas = chain.sender()->gas();
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, gas.MarketFees(head));
  if (!fees) return absl::UnavailableError("fees are above payment.max_fee_gwei");
  ABSL_ASSIGN_OR_RETURN(const int64_t cost, gas.CostOf({}, head));
  if (cost <= refund.amount) return absl::OkStatus();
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
  SignedAuthorization payment = SignedAuthorization::Deserialize(credential);
  // The token knows nothing of ERC-6492, so we keep only the signature inside.
  bool wrapped = false;
  while (std::optional<std::string> inner = evm::eip1271::Unwrap(payment.signature)) {
    payment.signature = *std::move(inner);
    wrapped = true;
  }
  const evm::TransferAuthorization& authorization = payment.authorization;
  const evm::Domain& domain = token_.domain();
  Claim claim{.payer = authorization.from.ToString(),
              .method = std::string(kEip3009Method),
              .rail = traits().name,
              .credential = payment.Serialize(),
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
    CO_RETURN_IF_REFUSED(co_await VerifyWallet(payment, claim, wrapped));
  }
  co_return claim;
}

Task<Answer<>> Eip3009::VerifyWallet(const SignedAuthorization& payment, const Claim& claim,
                                     bool wrapped) {
  if (payment.signature.size() > kMaxSignatureBytes) {
    co_return std::unexpected(Decline(
        reason::kSignature, absl::StrCat("The signature is longer than ", kMaxSignatureBytes,
                                         " bytes. Pay from another wallet.")));
  }
  const auto verified = co_await readers_.Run([&]() -> absl::StatusOr<Answer<>> {
    // What was charged can be replayed while the chain is down, or after the wallet changed hands.
    ABSL_ASSIGN_OR_RETURN(const std::optional<Payment> known, database_.Transact([&](auto& sql) {
      return Payment::Find(sql, claim.id);
    }));
    if (known && known->claim.credential == claim.credential) return Answer<>();
    return AskWallet(payment, wrapped);
  });
  if (!verified.ok()) co_return std::unexpected(ChainIsDown(verified.status()));
  co_return *verified;
}

absl::StatusOr<Answer<>> Eip3009::AskWallet(const SignedAuthorization& payment,
                                            bool wrapped) const {
  const auto& [authorization, signature] = payment;
  const evm::Domain& token = token_.domain();
  ABSL_ASSIGN_OR_RETURN(const bool accepted,
                        node_.WalletAccepts(authorization.from, authorization.Digest(token),
                                            signature, token.contract));
  if (accepted) return Answer<>();
  if (wrapped) {
    ABSL_ASSIGN_OR_RETURN(const std::string code, node_.Code(authorization.from));
    if (code.empty()) {
      return Answer<>(std::unexpect,
                      Decline(reason::kSignature,
                              "This smart wallet is not deployed yet. Deploy it, and sign again."));
    }
  }
  return Answer<>(std::unexpect, WrongSignature(token));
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
  const absl::Time deadline = clock_() + kClockPatience;
  while (true) {
    absl::StatusOr<Funds> funds = co_await readers_.Run([&] { return AskChain(claim); });
    if (!funds.ok()) co_return Funds{.unusable = ChainIsDown(funds.status())};
    const bool early = funds->unpayable && funds->unpayable->code() == reason::kTooEarly;
    if (!early || clock_() >= deadline) co_return *std::move(funds);
    co_await Sleep(absl::Milliseconds(500));
  }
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
    return Decline(
        reason::kTooEarly,
        absl::StrCat("authorization.validAfter must be in the past, in Unix seconds. It is now ",
                     absl::ToUnixSeconds(now), "."));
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

absl::StatusOr<Funds> Eip3009::AskChain(const Claim& claim) const {
  const SignedAuthorization payment = SignedAuthorization::Deserialize(claim.credential);
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  Funds funds{.block = head.number};
  ABSL_ASSIGN_OR_RETURN(funds.balance,
                        token_.Balance(payment.authorization.from, At::Number(head.number)));

  const ContractCall transfer = authorizations_.Transfer(settings_.pay_to, payment);
  const absl::Status trial = node_.Read(transfer, At::Pending()).status();
  if (absl::IsAborted(trial)) {
    ABSL_RETURN_IF_ERROR(ExplainRevert(payment.authorization, trial.message(), funds));
    return funds;
  }
  ABSL_RETURN_IF_ERROR(trial);
  Footprint footprint;
  if (claim.by_smart_wallet) {
    ABSL_ASSIGN_OR_RETURN(footprint.gas, node_.EstimateGas(transfer));
    footprint.data_bytes = transfer.data.size();
  }
  if (footprint.gas > kMostTransferGas) {
    funds.unpayable = Decline(reason::kGas);
    return funds;
  }
  ABSL_ASSIGN_OR_RETURN(funds.unpayable, submitter_->Obstacle(claim, footprint, head));
  return funds;
}

absl::Status Eip3009::ExplainRevert(const evm::TransferAuthorization& authorization,
                                    std::string_view revert, Funds& funds) const {
  const absl::StatusOr<std::string_view> cause = authorizations_.ReasonFor(authorization, revert);
  if (absl::IsFailedPrecondition(cause.status())) {
    log::Error("the token takes no payment to us", {{"cause", cause.status()}});
    funds.unpayable = CannotSettle(cause.status().message());
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(cause.status());
  (*cause == reason::kSpent ? funds.unusable : funds.unpayable) = Decline(*cause);
  return absl::OkStatus();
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
