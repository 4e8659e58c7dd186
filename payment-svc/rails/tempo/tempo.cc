#include "payment-svc/rails/tempo/tempo.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <atomic>

#include "common/telemetry/log.h"
#include "libs/evm/abi.h"
#include "libs/evm/tempo.h"
#include "payment-svc/rails/core/settlement_loop.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

struct TempoSettings {
  // Only its chain and its contract are used.
  evm::Domain token;
  evm::Address pay_to;
  std::vector<std::string> rpc_urls;
};

// A transaction that is never mined ties up its job until it has expired.
constexpr absl::Duration kLongestValidity = absl::Minutes(10);
// A node's receipts can lag behind its blocks.
constexpr absl::Duration kReceiptLag = absl::Seconds(10);

Problem TempoIsDown(const absl::Status& cause) {
  log::Warning("cannot check a payment", {{"cause", cause}});
  return CannotSettle("Tempo cannot be read");
}

// What the chain's keychain says of an access key, or else what its transaction brings.
absl::StatusOr<bool> IsAuthorized(const Node& node, const evm::TempoTransfer& transfer,
                                  absl::Time now) {
  const evm::TempoTransfer::AccessKey& key = *transfer.access_key;
  const ContractCall get_key{
      .to = *evm::Address::Parse("0xaaaaaaaa00000000000000000000000000000000"),
      .data = evm::EncodeCall("getKey(address,address)",
                              {evm::Word(transfer.from), evm::Word(key.id)})};
  // Its type, its id, its expiry, whether it has limits, and whether it is revoked.
  ABSL_ASSIGN_OR_RETURN(const std::string entry, node.Read(get_key, At::Latest()));
  if (entry.size() < size_t{5} * 32) return absl::UnavailableError("the node has no keychain");
  const auto word = [&](size_t index) {
    return evm::Word::FromBytes(std::string_view(entry).substr(32 * index, 32));
  };
  if (word(4) != evm::Word()) return false;
  const int64_t until = word(1) == evm::Word(key.id) ? word(2).Saturated() : key.authorized_until;
  return absl::ToUnixSeconds(now) < until;
}

// Tempo's test network goes with Base's, so that test money never buys what real money does.
TempoSettings ReadTempoSettings(const config::Section& section, const ChainSettings& chain) {
  constexpr std::string_view kBridgedUsdc = "0x20c000000000000000000000b9537d11c60e8b50";
  constexpr std::string_view kPathUsd = "0x20c0000000000000000000000000000000000000";
  const bool real = chain.network.name == "base";
  const evm::Address token = section.Has("token")
                                 ? ReadAddress(section, "token")
                                 : *evm::Address::Parse(real ? kBridgedUsdc : kPathUsd);
  // It has no default: an exchange's or a smart wallet's address on Base is nobody's on Tempo.
  return {.token = {.chain_id = real ? 4217 : 42431, .contract = token},
          .pay_to = ReadPayee(section, chain.allow_test_keys),
          .rpc_urls = ReadRpcUrls(section)};
}

class Tempo final : public DirectRail {
 public:
  Tempo(const TempoSettings& settings, const Backend& backend)
      : DirectRail({.charge = TempoCharge(settings.token, settings.pay_to),
                    .name = absl::StrCat("eip155:", settings.token.chain_id),
                    .captures_first = true}),
        settings_(settings),
        node_(settings.rpc_urls, backend.chain.settings().rpc_timeout),
        token_(node_, settings.token),
        database_(backend.database),
        clock_(backend.clock),
        settling_(backend, traits().charge.method, traits().name,
                  std::bind_front(&Tempo::Settle, this)) {}

  Task<Answer<Claim>> Verify(const std::string& credential) override {
    const evm::TempoTransfer transfer = evm::TempoTransfer::Decode(credential).value();
    Claim claim{.payer = transfer.from.ToString(),
                .method = std::string(traits().charge.method),
                .rail = traits().name,
                .credential = transfer.bytes,
                .expires = TimeOf(transfer.valid_before)};
    claim.id = absl::StrCat(claim.rail, ":", claim.payer, ":", transfer.digest.ToHex());
    claim.terms.set_amount(transfer.value.Saturated());
    claim.terms.mutable_details()->insert({{"network", claim.rail},
                                           {"asset", transfer.token.ToString()},
                                           {"payer", claim.payer},
                                           {"payTo", transfer.to.ToString()},
                                           {"memo", transfer.memo.ToHex()}});
    if (transfer.access_key) {
      CO_RETURN_IF_REFUSED(co_await VerifyAccessKey(transfer, claim));
      claim.delegate = transfer.access_key->id.ToString();
    }
    co_return claim;
  }

  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override {
    const evm::TempoTransfer transfer = evm::TempoTransfer::Decode(claim.credential).value();
    if (std::optional<Problem> wrong = CheckTerms(transfer, bill)) {
      co_return Funds{.unusable = std::move(wrong)};
    }
    absl::StatusOr<Funds> funds = co_await readers_.Run([&] { return AskChain(transfer); });
    co_return funds.ok() ? *std::move(funds) : Funds{.unusable = TempoIsDown(funds.status())};
  }

  void Wake() override { settling_.Wake(); }

  absl::Status CheckSetup() const override {
    if (identified_) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const int64_t chain_id, node_.ChainId());
    if (chain_id != settings_.token.chain_id) {
      return absl::FailedPreconditionError(
          absl::StrCat("payment.tempo.rpc_url serves chain ", chain_id,
                       ", but payment.network goes with Tempo's ", settings_.token.chain_id,
                       ". Change one of them."));
    }
    identified_ = true;
    return absl::OkStatus();
  }

  absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t block) const override {
    // The credential is the whole transaction, so no two payments can show the same one.
    if (evm::Hash(paid.claim.credential).ToHex() != paid.reference) return false;
    auto details = paid.claim.terms.details();
    const std::optional<evm::Address> asset = evm::Address::Parse(details["asset"]);
    const std::optional<evm::Address> from = evm::Address::Parse(paid.claim.payer);
    const std::optional<evm::Address> to = evm::Address::Parse(details["payTo"]);
    if (!asset || !from || !to) return false;
    ABSL_ASSIGN_OR_RETURN(const Receipt receipt, node_.GetPastReceipt(paid.reference, block));
    return Token(node_, {.contract = *asset})
        .HasTransfer(receipt, *from, *to, evm::Word(paid.claim.terms.amount()));
  }

 private:
  // Any key can name any account, so until this has passed, the claim's payer is not to be
  // believed.
  Task<Answer<>> VerifyAccessKey(const evm::TempoTransfer& transfer, const Claim& claim) {
    const absl::StatusOr<bool> authorized = co_await readers_.Run([&]() -> absl::StatusOr<bool> {
      // What was charged can be replayed while the chain is down, or after the key has expired.
      ABSL_ASSIGN_OR_RETURN(const std::optional<Payment> known, database_.Transact([&](auto& sql) {
        return Payment::Find(sql, claim.id);
      }));
      if (known && known->CaptureBegan() && known->claim.credential == claim.credential)
        return true;
      ABSL_RETURN_IF_ERROR(CheckSetup());
      return IsAuthorized(node_, transfer, clock_());
    });
    if (!authorized.ok()) co_return std::unexpected(TempoIsDown(authorized.status()));
    if (*authorized) co_return {};
    co_return std::unexpected(Decline(
        reason::kAccessKey,
        absl::StrCat("The access key ", transfer.access_key->id.ToString(), " is not one of ",
                     claim.payer, ", or it is revoked or has expired. Authorize a new one.")));
  }

  std::optional<Problem> CheckTerms(const evm::TempoTransfer& transfer, const Bill& bill) const {
    const evm::Domain& token = settings_.token;
    if (transfer.chain_id != evm::Word(token.chain_id) || transfer.token != token.contract) {
      return Decline(reason::kNetwork,
                     absl::StrCat("The transfer must be of ", token.contract.ToString(),
                                  " on chain ", token.chain_id, "."));
    }
    if (transfer.to != settings_.pay_to) {
      return Decline(reason::kPayee,
                     absl::StrCat("The transfer must be to ", settings_.pay_to.ToString(), "."));
    }
    if (transfer.value != evm::Word(bill.amount)) {
      return Decline(reason::kAmount,
                     absl::StrCat("The transfer must be of exactly ", bill.amount, "."));
    }
    const absl::Time now = clock_();
    if (TimeOf(transfer.valid_after) > now) {
      return Decline(reason::kTooEarly, "The transaction's validAfter must be in the past.");
    }
    const absl::Duration left = TimeOf(transfer.valid_before) - now;
    if (left < kSettlingMargin || left > kLongestValidity) {
      return Decline(reason::kExpired,
                     "The transaction's validBefore must be 10 seconds to 10 minutes from now.");
    }
    return std::nullopt;
  }

  absl::StatusOr<Funds> AskChain(const evm::TempoTransfer& transfer) const {
    ABSL_RETURN_IF_ERROR(CheckSetup());
    ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
    Funds funds{.block = head.number};
    ABSL_ASSIGN_OR_RETURN(funds.balance, token_.Balance(transfer.from, At::Number(head.number)));
    return funds;
  }

  absl::StatusOr<Fate> Settle(const Payment& payment) const {
    ABSL_RETURN_IF_ERROR(CheckSetup());
    ABSL_ASSIGN_OR_RETURN(const auto transfer,
                          evm::TempoTransfer::Decode(payment.claim.credential));
    // A failure here says nothing: a node may have taken it all the same, or have it already.
    const absl::Status sent =
        clock_() < payment.claim.expires ? node_.Broadcast(transfer.bytes) : absl::OkStatus();
    // Read first, so that a missing receipt is missing as of this block.
    ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
    ABSL_ASSIGN_OR_RETURN(const Fate fate, ReadReceipt(transfer));
    if (!std::holds_alternative<Undecided>(fate)) return fate;
    if (head.time >= payment.claim.expires + kReceiptLag) {
      return Refused{.reason = std::string(reason::kExpired), .final = true};
    }
    ABSL_RETURN_IF_ERROR(sent);
    return Undecided{};
  }

  // Undecided if it is not mined.
  absl::StatusOr<Fate> ReadReceipt(const evm::TempoTransfer& transfer) const {
    ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt,
                          node_.GetReceipt(evm::Hash(transfer.bytes).ToHex()));
    if (!receipt) return Undecided{};
    // Tempo's blocks are final, so there are no confirmations to wait for.
    if (token_.HasTransfer(*receipt, transfer.from, transfer.to, transfer.value)) {
      return Arrived{receipt->transaction, receipt->block};
    }
    return Refused{
        .reason = std::string(transfer.access_key ? reason::kAccessKey : reason::kRejected),
        .final = true};
  }

  const TempoSettings settings_;
  const Node node_;
  const Token token_;
  postgres::Database& database_;
  const Clock clock_;
  mutable std::atomic<bool> identified_ = false;
  WorkerPool readers_{8, 256};
  SettlementLoop settling_;
};

}  // namespace

void ConfigureTempo(const config::Section& payment, RailsConfig& config) {
  if (!payment.Has("tempo")) return;
  config.openers.emplace_back(
      [settings = ReadTempoSettings(payment.Child("tempo"), config.chain)](const Backend& backend) {
        return std::make_unique<Tempo>(settings, backend);
      });
}

}  // namespace tollbox::payment
