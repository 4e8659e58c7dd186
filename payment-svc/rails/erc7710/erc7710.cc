#include "payment-svc/rails/erc7710/erc7710.h"

#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include "common/async/periodic.h"
#include "common/async/worker_pool.h"
#include "common/telemetry/log.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/text/text.h"
#include "payment-svc/accounts/accounts.h"
#include "payment-svc/rails/erc7710/application.h"
#include "payment-svc/rails/erc7710/grant.h"
#include "payment-svc/rails/erc7710/redemptions.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(250);
constexpr int kLooksPerStep = 16;
// A wallet's own code runs on our gas. An honest first redemption takes about 250,000.
constexpr int64_t kMostGas = 1'000'000;
// In multiples of replace_after: how long a node's receipts and logs may both trail its nonces.
constexpr int kLogPatience = 60;
constexpr absl::Duration kAdvisedLife = absl::Hours(30 * 24);

// The loop that keeps what we know of allowances fresh, and collects their debts. It can die at any
// point.
class Redeemer {
 public:
  // REQUIRES: the chain has a sender.
  Redeemer(const erc7710::Manager& manager, Redemptions& redemptions, const Backend& backend)
      : chain_(backend.chain),
        node_(chain_.node()),
        sender_(*chain_.sender()),
        manager_(manager),
        redemptions_(redemptions),
        clock_(backend.clock),
        redemptions_total_(backend.metrics, "tollbox_payment_redemptions_total",
                           "Transactions that collect allowances' debts, by what became of them.",
                           "result", {"paid", "failed"}),
        revenue_dollars_total_(backend.metrics.GetCounter("tollbox_payment_revenue_dollars_total",
                                                          "Money that has arrived.")),
        loop_([this] { return Step(); }) {}

 private:
  enum class Result { kPaid, kFailed };

  absl::Duration Step() {
    absl::Status status = FollowAll();
    int looks = 0;
    for (bool well = true; well && looks < kLooksPerStep; ++looks) {
      const absl::StatusOr<std::optional<Allowance>> due = redemptions_.TakeDue();
      if (due.ok() && !*due) break;
      const absl::Status reviewed = due.ok() ? Review(**due) : due.status();
      well = reviewed.ok();
      status.Update(reviewed);
    }
    if (status.ok()) return looks == kLooksPerStep ? absl::ZeroDuration() : kPause;
    log::Warning("redeeming is held up", {{"cause", status}});
    return absl::Seconds(1);
  }

  absl::Status Review(const Allowance& allowance) {
    ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
    // One that no longer fits was granted for a payee or contracts that the config has since
    // dropped.
    const Answer<erc7710::Grant> grant = erc7710::Grant::Read(allowance.context, manager_.terms());
    Observation seen{.block = head.number, .time = head.time};
    if (grant) {
      ABSL_ASSIGN_OR_RETURN(seen, manager_.Look(*grant, head));
    }
    if (allowance.seen.redeemable && !seen.redeemable) {
      log::Info("an allowance can no longer be redeemed", {{"account_id", allowance.id}});
    }
    ABSL_ASSIGN_OR_RETURN(const std::optional<RedemptionBatch> batch,
                          redemptions_.Review(allowance, seen));
    return batch ? Send(allowance, *grant, *batch, head) : absl::OkStatus();
  }

  absl::Status Send(const Allowance& allowance, const erc7710::Grant& grant,
                    const RedemptionBatch& batch, const Block& head) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<Problem> obstacle, sender_.gas().Obstacle(head));
    ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, sender_.gas().MarketFees(head));
    if (obstacle || !fees) return absl::UnavailableError("we cannot pay for gas");
    const ContractCall call = manager_.Redeem(grant, batch.amount);
    const absl::StatusOr<int64_t> gas = node_.EstimateGas(call);
    if (absl::IsAborted(gas.status()) || gas.value_or(0) > kMostGas) {
      log::Warning("a wallet would not pay its debt", {{"account_id", allowance.id}});
      return absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(gas.status());
    // A debt that is not worth its gas waits, to grow or for gas to be cheaper.
    ABSL_ASSIGN_OR_RETURN(const int64_t cost, sender_.gas().CostOf({*gas, call.data.size()}, head));
    if (cost > batch.amount) return absl::OkStatus();
    const auto record = [&](Sender::Store store) {
      return redemptions_.Begin(allowance, batch, head.number, store);
    };
    return sender_.Send(call, WithMargin(*gas), *fees, record).status();
  }

  absl::Status FollowAll() {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Redemption> sent, redemptions_.UnderWay());
    const bool with_stranded = clock_() >= next_look_at_stranded_;
    if (with_stranded) next_look_at_stranded_ = clock_() + chain_.settings().replace_after;
    std::vector<int64_t> ids;
    for (const Redemption& redemption : sent) {
      if (with_stranded || !redemption.stranded) ids.push_back(redemption.transaction_id);
    }
    return sender_.Follow(ids, [&](const Sender::Outcome& outcome) {
      return Conclude(*std::ranges::find(sent, outcome.transaction.id, &Redemption::transaction_id),
                      outcome);
    });
  }

  absl::Status Conclude(const Redemption& redemption, const Sender::Outcome& outcome) {
    const auto& [kind, transaction, receipt, head] = outcome;
    if (kind == Sender::Outcome::kStranded) {
      if (redemption.stranded) return absl::OkStatus();
      log::Warning(
          "a redemption of an earlier gas key is not mined: send that address some ether, or "
          "use that nonce",
          {{"address", transaction.call.from.ToString()}, {"nonce", transaction.nonce}});
      return redemptions_.RecordStranded(redemption);
    }
    if (kind == Sender::Outcome::kDisplaced) {
      ABSL_ASSIGN_OR_RETURN(const bool certain, PaidNothing(redemption, outcome));
      return certain ? Fail(redemption) : absl::OkStatus();
    }
    if (!chain_.IsConfirmed(receipt, head, redemption.amount)) return absl::OkStatus();
    if (!erc7710::RedeemedIn(receipt, chain_.token(), transaction.call.data, redemption.wallet,
                             redemption.amount)) {
      return Fail(redemption);
    }

    ABSL_ASSIGN_OR_RETURN(const bool news, redemptions_.RecordArrival(
                                               redemption, {receipt.transaction, receipt.block}));
    if (!news) return absl::OkStatus();
    redemptions_total_[Result::kPaid].Increment();
    revenue_dollars_total_.Increment(static_cast<double>(redemption.amount) / 1e6);
    log::Info("redeemed", {{"amount", redemption.amount}, {"reference", receipt.transaction}});
    return absl::OkStatus();
  }

  // For one that the sender takes to be displaced: whether it is certain to have paid nothing.
  // To guess wrong would charge the wallet twice, so it takes more time, and the token's word that
  // none of the wallet's transfers since then was made by this transaction.
  absl::StatusOr<bool> PaidNothing(const Redemption& redemption,
                                   const Sender::Outcome& outcome) const {
    if (clock_() - redemption.sent_at < kLogPatience * chain_.settings().replace_after)
      return false;
    // A node that lags would have no logs to show.
    ABSL_ASSIGN_OR_RETURN(
        const int64_t used,
        node_.TransactionCount(outcome.transaction.call.from, At::Number(outcome.head.number)));
    if (used <= outcome.transaction.nonce) return false;
    const json::Array topics = {Token::TransferTopic().ToHex(),
                                evm::Word(evm::Address::Parse(redemption.wallet).value()).ToHex()};
    for (int64_t block = redemption.sent_block + 1; block <= outcome.head.number;) {
      ABSL_ASSIGN_OR_RETURN(const LogWindow window, node_.ReadLogs(manager_.terms().token, topics,
                                                                   block, outcome.head.number));
      for (const Log& transfer : window.logs) {
        if (std::ranges::contains(outcome.transaction.signings, transfer.transaction,
                                  &Signing::hash)) {
          return absl::UnavailableError(
              "a redemption is mined, and the node has no receipt for it");
        }
      }
      block = window.last_block + 1;
    }
    return true;
  }

  absl::Status Fail(const Redemption& redemption) {
    ABSL_ASSIGN_OR_RETURN(const bool news, redemptions_.RecordFailure(redemption));
    if (!news) return absl::OkStatus();
    redemptions_total_[Result::kFailed].Increment();
    log::Warning("a redemption paid nothing", {{"wallet", redemption.wallet}});
    return absl::OkStatus();
  }

  const Chain& chain_;
  const Node& node_;
  Sender& sender_;
  const erc7710::Manager& manager_;
  Redemptions& redemptions_;
  const Clock clock_;
  telemetry::CounterBy<Result> redemptions_total_;
  telemetry::Counter& revenue_dollars_total_;
  absl::Time next_look_at_stranded_ = absl::InfinitePast();
  Periodic loop_;
};

// The defaults are version 1.3.0 of MetaMask's framework, on Base and Base Sepolia alike.
erc7710::Contracts ReadContracts(const config::Section& section) {
  const auto read = [&](std::string_view key, std::string_view deployed) {
    const std::optional<evm::Address> address = evm::Address::Parse(section.Text(key, deployed));
    if (!address) section.Reject(key, "must be an address: 0x and 40 hex digits");
    return address.value_or(evm::Address());
  };
  return {
      read("DelegationManager", "0xdb9B1e94B5b69Df7e401DDbedE43491141047dB3"),
      read("ERC20PeriodTransferEnforcer", "0x474e3Ae7E169e940607cC624Da8A15Eb120139aB"),
      read("ValueLteEnforcer", "0x92Bf12322527cAA612fd31a0e810472BBB106A8F"),
      read("TimestampEnforcer", "0x1046bb45C8d673d4ea75321280DB34899413c069"),
      read("NonceEnforcer", "0xDE4f2FAC4B3D87A1d9953Ca5FC09FCa7F366254f"),
      read("RedeemerEnforcer", "0xE144b0b2618071B4E56f746313528a669c7E65c5"),
      read("AllowedCalldataEnforcer", "0xc2b0d624c1c4319760C96503BA27C347F3260f55"),
  };
}

// The rail while it takes no allowances. What it redeemed before is still audited.
class ClosedErc7710 : public Rail {
 public:
  explicit ClosedErc7710(const Backend& backend)
      : database_(backend.database), chain_(backend.chain) {}

  void AddToOffer(json::Value& body) const override {
    body.Set("erc7710",
             "This server takes no pre-approved limit: pay for each call, or POST /credits for a "
             "key.");
  }
  std::vector<audit::Pass> AuditPasses() const override {
    return {std::bind_front(&ClosedErc7710::CheckRedemptions, this)};
  }

 protected:
  postgres::Database& database_;
  const Chain& chain_;

 private:
  // Each redemption is the sum of its debts, and is on the chain.
  absl::Status CheckRedemptions(audit::Page& page) const;
};

class OpenErc7710 final : public ClosedErc7710, public AllowanceIssuer {
 public:
  OpenErc7710(const erc7710::Terms& terms, const AllowanceRules& rules, absl::Duration redeem_after,
              const Backend& backend)
      : ClosedErc7710(backend),
        rules_(rules),
        clock_(backend.clock),
        manager_(chain_.node(), chain_.token(), terms),
        redemptions_(database_, rules, redeem_after, clock_),
        redeemer_(manager_, redemptions_, backend) {}

  void AddToOffer(json::Value& body) const override {
    body.Set("erc7710",
             absl::StrCat(
                 "To pre-approve a daily limit, sign an ERC-7710 delegation to ", rules_.delegate,
                 " and POST it to /allowances for an API key; GET /allowances gives the terms."));
  }
  std::optional<discovery::v1::WayToPay> WayToPay() const override {
    discovery::v1::WayToPay way;
    way.set_name("erc7710");
    way.set_title("Daily allowance");
    way.set_description(
        "Pre-approve a limit with an ERC-7710 delegation at POST /allowances, and get a key.");
    return way;
  }
  json::Value Terms(std::string_view url) const override;
  Task<absl::StatusOr<Answer<std::string>>> Open(const json::Value& body,
                                                 std::string_view url) override;

 private:
  absl::StatusOr<Answer<Observation>> Examine(const Application& application) const;

  const AllowanceRules rules_;
  const Clock clock_;
  const erc7710::Manager manager_;
  Redemptions redemptions_;
  const Redeemer redeemer_;
  // Its own threads, so that a slow chain holds up no call.
  WorkerPool readers_{4, 64};
};

absl::Status ClosedErc7710::CheckRedemptions(audit::Page& page) const {
  ABSL_ASSIGN_OR_RETURN(const auto rows, database_.Transact([&](postgres::Transaction& sql) {
    return sql.Query(R"(
        SELECT redemptions.*, call_data,
          pruned + (SELECT coalesce(sum(amount), 0) FROM debts
                    WHERE transaction_id = transactions.id) AS debts
        FROM redemptions JOIN transactions ON id = transaction_id
        WHERE state = 'paid' AND transaction_id > $1 ORDER BY transaction_id LIMIT $2)",
                     {page.cursor.empty() ? "0" : page.cursor, audit::kPageSize});
  }));
  page.ContinueAfter(rows, "transaction_id");
  for (const postgres::Row& row : rows) {
    const audit::Item item{"transaction " + row.Text("reference"), row.Text("wallet"),
                           row.Integer("amount")};
    if (item.amount != row.Integer("debts")) {
      page.Mismatch(item, absl::StrCat("it redeemed $", evm::FormatDollars(item.amount),
                                       ", but its debts come to $",
                                       evm::FormatDollars(row.Integer("debts"))));
    }
    if (row.Text("rail") != chain_.settings().Name()) {
      page.Skipped(row.Text("rail"));
      continue;
    }
    page.Checked("redemptions");
    ABSL_ASSIGN_OR_RETURN(
        const Receipt receipt,
        chain_.node().GetPastReceipt(row.Text("reference"), row.Integer("sent_block") + 1));
    if (!erc7710::RedeemedIn(receipt, chain_.token(), row.Bytes("call_data"), item.payer,
                             item.amount)) {
      page.Mismatch(item, "the books say redeemed, but the chain shows no such transfer");
    }
  }
  return absl::OkStatus();
}

json::Value OpenErc7710::Terms(std::string_view url) const {
  const auto& [contracts, delegate, token, payee] = manager_.terms();
  const int64_t chain_id = chain_.token().domain().chain_id;
  const json::Object enforcers = {
      {"ERC20PeriodTransferEnforcer", contracts.period_transfer.ToString()},
      {"ValueLteEnforcer", contracts.value_lte.ToString()},
      {"TimestampEnforcer", contracts.timestamp.ToString()},
      {"NonceEnforcer", contracts.nonce.ToString()},
      {"RedeemerEnforcer", contracts.redeemer.ToString()},
      {"AllowedCalldataEnforcer", contracts.allowed_calldata.ToString()}};
  json::Array caveats;
  for (const erc7710::Caveat& caveat :
       erc7710::SafeCaveats(manager_.terms(), clock_() + kAdvisedLife)) {
    caveats.emplace_back(json::Object{{"enforcer", caveat.enforcer.ToString()},
                                      {"terms", crypto::ToHex(caveat.terms)},
                                      {"args", "0x"}});
  }
  return json::Object{{"chainId", chain_id},
                      {"delegate", delegate.ToString()},
                      {"token", token.ToString()},
                      {"payTo", payee.ToString()},
                      {"periodDuration", absl::ToInt64Seconds(kDay)},
                      {"maxDebt", evm::FormatDollars(rules_.max_debt)},
                      {"delegationManager", contracts.manager.ToString()},
                      {"enforcers", enforcers},
                      {"caveats", std::move(caveats)},
                      {"proof", DescribeProof(chain_id, contracts.manager, url)}};
}

Task<absl::StatusOr<Answer<std::string>>> OpenErc7710::Open(const json::Value& body,
                                                            std::string_view url) {
  using Opened = Answer<std::string>;
  const Answer<Application> application =
      Application::Read(body, manager_.terms(), chain_.token().domain().chain_id, url, clock_());
  if (!application) co_return Opened(std::unexpect, application.error());
  const auto seen = co_await readers_.Run([&] { return Examine(*application); });
  if (!seen.ok()) {
    log::Warning("cannot check a delegation", {{"cause", seen.status()}});
    co_return Opened(std::unexpect, CannotSettle("the chain cannot be read"));
  }
  if (!*seen) co_return Opened(std::unexpect, seen->error());
  CO_ASSIGN_OR_RETURN(Opened id, co_await readers_.Run([&] {
    return database_.Transact([&](postgres::Transaction& sql) {
      return OpenAllowance(sql, rules_, application->grant, **seen, clock_());
    });
  }));
  if (id) log::Info("an allowance was granted", {{"account_id", *id}});
  co_return id;
}

absl::StatusOr<Answer<Observation>> OpenErc7710::Examine(const Application& application) const {
  using Examined = Answer<Observation>;
  const erc7710::Grant& grant = application.grant;
  ABSL_RETURN_IF_ERROR(chain_.token().CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const bool owns,
                        chain_.node().WalletAccepts(grant.wallet, application.proof_digest,
                                                    application.proof_signature));
  if (!owns) {
    return Examined(Refuse(
        ProblemKind::kInvalid, "invalid_proof",
        "The delegator does not take proof.signature as its own. It must be a smart account that "
        "is deployed, and sign the message that GET /allowances describes."));
  }
  if (const absl::Status trial = manager_.Try(grant); absl::IsAborted(trial)) {
    return Examined(Refuse(
        ProblemKind::kInvalid, "invalid_allowance",
        absl::StrCat("The chain would not redeem this delegation. Check that it is signed for our "
                     "delegationManager, has started, and is neither revoked nor expired. The "
                     "chain says ",
                     text::Quote(trial.message()), ".")));
  }
  ABSL_ASSIGN_OR_RETURN(const Block head, chain_.node().GetBlock(At::Latest()));
  ABSL_ASSIGN_OR_RETURN(const Observation seen, manager_.Look(grant, head));
  return Examined(seen);
}

}  // namespace

void ConfigureErc7710(const config::Section& payment, RailsConfig& config) {
  const config::Section section = payment.Child("allowances");
  const std::optional<int64_t> max_debt = evm::ParseDollars(section.Text("max_debt", "0.50"));
  if (!max_debt) section.Reject("max_debt", "must be dollars, such as 0.50, or 0 to take none");
  const std::optional<int64_t> max_unsecured_debt =
      section.Has("max_unsecured_debt") ? evm::ParseDollars(section.Text("max_unsecured_debt", ""))
                                        : 10 * max_debt.value_or(0);
  if (!max_unsecured_debt) section.Reject("max_unsecured_debt", "must be dollars, such as 5.00");
  const erc7710::Contracts contracts = ReadContracts(section.Child("contracts"));
  const absl::Duration redeem_after = section.Duration("redeem_after", absl::Hours(1));

  // Redeeming takes a gas key of our own.
  const ChainSettings& chain = config.chain;
  if (!chain.gas_key || max_debt.value_or(0) == 0) {
    config.openers.emplace_back(
        [](const Backend& backend) { return std::make_unique<ClosedErc7710>(backend); });
    return;
  }
  const erc7710::Terms terms{contracts, chain.gas_key->address(), chain.network.usdc.contract,
                             chain.pay_to};
  config.allowances = {chain.Name(), terms.delegate.ToString(), *max_debt,
                       max_unsecured_debt.value_or(0)};
  config.openers.emplace_back([=, rules = config.allowances](const Backend& backend) {
    return std::make_unique<OpenErc7710>(terms, rules, redeem_after, backend);
  });
}

}  // namespace tollbox::payment
