#include "payment-svc/books/witnesses.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "payment-svc/methods/authorizations.h"
#include "payment-svc/methods/stripe_api.h"

namespace tollbox::payment {
namespace {

constexpr size_t kAuthorizationBytes = size_t{6} * 32;

absl::Status Behind() { return absl::UnavailableError("the node is behind the books"); }

std::string Detail(const Payment& payment, const std::string& name) {
  const auto& details = payment.claim.terms.details();
  return details.contains(name) ? details.at(name) : "";
}

// It has no logs if the chain has passed its block without it.
absl::StatusOr<Receipt> ReceiptOf(const Node& node, const Transfer& transfer) {
  if (!evm::Word::ParseHex(transfer.transaction)) return Receipt{};
  ABSL_ASSIGN_OR_RETURN(std::optional<Receipt> receipt, node.GetReceipt(transfer.transaction));
  if (receipt) return *std::move(receipt);
  ABSL_ASSIGN_OR_RETURN(const Block head, node.GetBlock(At::Latest()));
  if (head.number < transfer.block) return Behind();
  ABSL_ASSIGN_OR_RETURN(receipt, node.GetReceipt(transfer.transaction));
  return receipt.value_or(Receipt{});
}

bool Contains(const Receipt& receipt, const Token& token, const Transfer& transfer) {
  const std::optional<evm::Address> from = evm::Address::Parse(transfer.from);
  const std::optional<evm::Address> to = evm::Address::Parse(transfer.to);
  return from && to && std::ranges::any_of(receipt.logs, [&](const Log& log) {
           return token.IsTransfer(log, *from, *to, evm::Word(transfer.amount));
         });
}

std::string TempoRail(const TempoSettings& tempo) {
  return absl::StrCat("eip155:", tempo.token.chain_id);
}

}  // namespace

Witnesses::Witnesses(const Settings& settings) : settings_(settings) {
  if (!settings.chain) return;
  node_.emplace(settings.chain->rpc_urls, settings.chain->rpc_timeout);
  if (settings.chain->tempo)
    tempo_node_.emplace(settings.chain->tempo->rpc_urls, settings.chain->rpc_timeout);
}

bool Witnesses::Covers(const std::string& rail) const {
  return (node_ && rail == settings_.chain->Rail()) ||
         (tempo_node_ && rail == TempoRail(*settings_.chain->tempo)) ||
         (node_ && settings_.chain->stripe && rail == kStripeMethod);
}

absl::StatusOr<bool> Witnesses::ShowsPayment(const Payment& paid, int64_t block,
                                             Receipt* last) const {
  if (paid.claim.rail == kStripeMethod) return ShowsOnStripe(paid);
  const Transfer transfer{.from = paid.claim.payer,
                          .to = Detail(paid, "payTo"),
                          .amount = paid.claim.terms.amount(),
                          .transaction = paid.reference,
                          .block = block};
  if (paid.claim.rail != settings_.chain->Rail()) return ShowsOnTempo(transfer, paid);
  return ShowsAuthorized(transfer, paid.claim.credential, paid.checked_block, last);
}

absl::StatusOr<bool> Witnesses::ShowsAuthorized(const Transfer& transfer,
                                                const std::string& credential,
                                                int64_t checked_block, Receipt* last) const {
  if (credential.size() < kAuthorizationBytes) return false;
  const auto authorization = SignedAuthorization::Deserialize(credential).authorization;
  if (authorization.from.ToString() != transfer.from ||
      authorization.to.ToString() != transfer.to ||
      authorization.value != evm::Word(transfer.amount)) {
    return false;
  }
  const Token token(*node_, settings_.chain->network.usdc);
  const Authorizations authorizations(*node_, token);
  Receipt own;
  Receipt& receipt = last != nullptr ? *last : own;
  if (receipt.transaction != transfer.transaction) {
    ABSL_ASSIGN_OR_RETURN(receipt, ReceiptOf(*node_, transfer));
  }
  if (authorizations.PaidIn(receipt, authorization)) return true;

  // After a reorganization, another transaction may have carried it.
  ABSL_ASSIGN_OR_RETURN(const Block head, node_->GetBlock(At::Latest()));
  if (head.number < transfer.block) return Behind();
  ABSL_ASSIGN_OR_RETURN(const bool spent,
                        authorizations.IsSpent(authorization, At::Number(head.number)));
  if (!spent) return false;
  const Payment sought{.claim = {.credential = credential}, .checked_block = checked_block};
  ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations.FateAt(sought, head));
  if (std::holds_alternative<Undecided>(fate)) return Behind();
  return std::holds_alternative<Arrived>(fate);
}

absl::StatusOr<bool> Witnesses::ShowsRedemption(Transfer transfer,
                                                const std::string& call_data) const {
  const std::string selector = evm::EncodeCall("transfer(address,uint256)", {});
  const size_t amount_at = call_data.rfind(evm::Word(transfer.amount).bytes());
  if (amount_at == std::string::npos || amount_at < selector.size() + 32 ||
      call_data.substr(amount_at - 32 - selector.size(), selector.size()) != selector) {
    return false;
  }
  transfer.to = evm::Address::FromBytes(call_data.substr(amount_at - 20, 20)).ToString();
  ABSL_ASSIGN_OR_RETURN(const Receipt receipt, ReceiptOf(*node_, transfer));
  return Contains(receipt, Token(*node_, settings_.chain->network.usdc), transfer);
}

absl::StatusOr<bool> Witnesses::ShowsCardRefund(const std::string& intent, int64_t amount) const {
  ABSL_ASSIGN_OR_RETURN(const stripe_api::Refunds refunds,
                        stripe_api::FindRefunds(*settings_.chain->stripe, intent));
  return refunds.paid_cents >= amount / kUnitsPerCent;
}

absl::StatusOr<bool> Witnesses::ShowsOnTempo(const Transfer& transfer, const Payment& paid) const {
  // The credential is the whole transaction, so no two payments can show the same one.
  if (evm::Hash(paid.claim.credential).ToHex() != paid.reference) return false;
  const std::optional<evm::Address> asset = evm::Address::Parse(Detail(paid, "asset"));
  ABSL_ASSIGN_OR_RETURN(const Receipt receipt, ReceiptOf(*tempo_node_, transfer));
  return asset && Contains(receipt, Token(*tempo_node_, {.contract = *asset}), transfer);
}

absl::StatusOr<bool> Witnesses::ShowsOnStripe(const Payment& paid) const {
  ABSL_ASSIGN_OR_RETURN(const stripe_api::Reply reply,
                        stripe_api::GetIntent(*settings_.chain->stripe, paid.reference));
  if (reply.status == 404) return false;
  ABSL_RETURN_IF_ERROR(reply.Check());
  const json::Value& intent = reply.body;
  const int64_t amount = paid.claim.terms.amount();
  return intent["status"].Text() == "succeeded" && intent["currency"].Text() == "usd" &&
         amount % kUnitsPerCent == 0 && intent["amount"].AsInteger() == amount / kUnitsPerCent;
}

}  // namespace tollbox::payment
