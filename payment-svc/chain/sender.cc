#include "payment-svc/chain/sender.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "common/telemetry/log.h"

namespace tollbox::payment {
namespace {

// A node may have lost a transaction, or never have had it.
constexpr absl::Duration kResendAfter = absl::Seconds(1);
// Only someone else who has the key can make our count of its nonces wrong.
constexpr absl::Duration kCountLife = absl::Seconds(1);
// In multiples of replace_after: how long a receipt may trail its nonce, and how long a transaction
// of an earlier key may wait before it counts as stranded.
constexpr int kPatience = 6;
// One transaction that cannot be followed must not hold up the others, but several mean that the
// node is gone.
constexpr int kMostFailures = 3;

}  // namespace

Sender::Sender(const ChainSettings& settings, const Node& node, const Token& token,
               postgres::Database& database, telemetry::Registry& metrics, const Clock& clock)
    : node_(node),
      token_(token),
      database_(database),
      gas_(node, settings, metrics),
      transactions_(database, settings.Name(), token.domain().chain_id, *settings.gas_key, clock),
      meter_(settings, node, transactions_, database, metrics, clock),
      replace_after_(settings.replace_after),
      clock_(clock),
      loop_([this] { return Step(); }) {}

absl::StatusOr<std::optional<SentTransaction>> Sender::Send(
    const ContractCall& call, int64_t gas_limit, const Fees& fees,
    absl::FunctionRef<absl::StatusOr<bool>(Store)> record) {
  ABSL_ASSIGN_OR_RETURN(const int64_t mined_count, RecentCount());
  SentTransaction transaction;
  const auto store = [&](postgres::Transaction& sql) {
    transaction = transactions_.Add(sql, call, gas_limit, fees, mined_count);
    return transaction.id;
  };
  ABSL_ASSIGN_OR_RETURN(const bool stored, record(store));
  if (!stored) return std::nullopt;
  ABSL_RETURN_IF_ERROR(node_.Broadcast(transaction.signings.front().bytes));
  return transaction;
}

absl::Status Sender::SendUnlessPending(const ContractCall& call) {
  ABSL_ASSIGN_OR_RETURN(const int64_t mined_count, CountMined(gas_.address()));
  ABSL_ASSIGN_OR_RETURN(const bool pending, transactions_.AnyHolds(call.data, mined_count));
  if (pending) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, gas_.MarketFees(head));
  if (!fees) return absl::UnavailableError("fees are above payment.max_fee_gwei");
  ABSL_ASSIGN_OR_RETURN(const int64_t gas, node_.EstimateGas(call));
  if (gas > kMostTransferGas) return absl::AbortedError("it would take too much gas");
  const auto record = [&](Store store) {
    return database_.Transact([&](postgres::Transaction& sql) { return store(sql) > 0; });
  };
  return Send(call, WithMargin(gas), *fees, record).status();
}

absl::StatusOr<std::optional<Receipt>> Sender::AwaitReceipt(const SentTransaction& transaction,
                                                            absl::Time deadline) {
  for (absl::Duration pause = absl::Microseconds(250);; pause *= 2) {
    // Some nodes give a receipt before its block is sealed, so the nonce is asked first.
    ABSL_ASSIGN_OR_RETURN(const int64_t mined_count, CountMined(gas_.address()));
    if (transaction.nonce < mined_count) {
      absl::StatusOr<std::optional<Receipt>> receipt =
          node_.GetReceipt(transaction.signings.front().hash);
      if (receipt.ok() && *receipt) meter_.Note(transaction.id, **receipt);
      if (!receipt.ok() || *receipt) return receipt;
    }
    if (clock_() + pause > deadline) return std::nullopt;
    absl::SleepFor(pause);
  }
}

absl::Status Sender::Follow(const std::vector<int64_t>& ids,
                            absl::FunctionRef<absl::Status(const Outcome&)> conclude) {
  if (ids.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const std::vector<SentTransaction> transactions, transactions_.Find(ids));
  const auto same_key = [](const auto& a, const auto& b) { return a.call.from == b.call.from; };
  absl::Status status;
  int failures = 0;
  for (const auto& of_key : transactions | std::views::chunk_by(same_key)) {
    ABSL_ASSIGN_OR_RETURN(const int64_t mined_count, CountMined(of_key.front().call.from));
    std::optional<Block> head;
    for (const SentTransaction& transaction : of_key) {
      absl::StatusOr<std::optional<Outcome>> outcome = OutcomeOf(transaction, mined_count);
      absl::Status step = outcome.status();
      if (outcome.ok() && *outcome) {
        if (!head) {
          ABSL_ASSIGN_OR_RETURN(head, node_.GetBlock(At::Latest()));
        }
        (*outcome)->head = *head;
        step = conclude(**outcome);
      }
      status.Update(step);
      if (!step.ok() && ++failures == kMostFailures) return status;
    }
  }
  return status;
}

absl::StatusOr<std::optional<Sender::Outcome>> Sender::OutcomeOf(const SentTransaction& transaction,
                                                                 int64_t mined_count) {
  const absl::Duration patience = kPatience * replace_after_;
  if (transaction.nonce >= mined_count) {
    if (transaction.call.from == gas_.address()) return std::nullopt;
    if (clock_() - transaction.signings.front().time < patience) return std::nullopt;
    return Outcome{.kind = Outcome::kStranded, .transaction = transaction};
  }
  // Behind one address, a second request may reach a node that has come further.
  for (int round = 0; round < 2; ++round) {
    for (const Signing& signing : transaction.signings) {
      ABSL_ASSIGN_OR_RETURN(std::optional<Receipt> receipt, node_.GetReceipt(signing.hash));
      if (!receipt) continue;
      meter_.Note(transaction.id, *receipt);
      const absl::MutexLock lock(mutex_);
      receipt_missed_.erase(transaction.id);
      return Outcome{
          .kind = Outcome::kMined, .transaction = transaction, .receipt = *std::move(receipt)};
    }
  }
  // The node lags, or someone else has used the key. Only time tells which.
  const absl::Time now = clock_();
  const absl::MutexLock lock(mutex_);
  std::erase_if(receipt_missed_,
                [&](const auto& each) { return now - each.second > absl::Hours(1) + patience; });
  if (now - receipt_missed_.try_emplace(transaction.id, now).first->second < patience) {
    return std::nullopt;
  }
  return Outcome{.kind = Outcome::kDisplaced, .transaction = transaction};
}

absl::Duration Sender::Step() {
  if (const absl::Status patrolled = Patrol(); !patrolled.ok()) {
    log::Warning("cannot look at the gas wallet", {{"cause", patrolled}});
  }
  const absl::StatusOr<std::vector<SentTransaction>> waiting = Waiting(gas_.address());
  if (waiting.ok() && waiting->empty()) return kResendAfter / 4;
  if (const absl::Status sent = waiting.ok() ? Hasten(*waiting) : waiting.status(); !sent.ok()) {
    log::Warning("the gas wallet's transactions are held up", {{"cause", sent}});
  }
  return kResendAfter;
}

absl::Status Sender::Patrol() {
  if (clock_() < next_patrol_) return absl::OkStatus();
  const absl::Cleanup rest = [this] { next_patrol_ = clock_() + replace_after_; };
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_RETURN_IF_ERROR(gas_.Balance().status());
  ABSL_ASSIGN_OR_RETURN(const int64_t mined_count, CountMined(gas_.address()));
  ABSL_RETURN_IF_ERROR(transactions_.ReopenFrom(mined_count));

  ABSL_ASSIGN_OR_RETURN(const std::vector<evm::Address> keys, transactions_.EarlierKeys());
  for (const evm::Address& key : keys) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<SentTransaction> waiting, Waiting(key));
    for (const SentTransaction& transaction : waiting) {
      // That wallet may have no ether left. Follow reports what stays unmined.
      if (!node_.Broadcast(transaction.signings.front().bytes).ok()) break;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SentTransaction>> Sender::Waiting(const evm::Address& key) {
  ABSL_ASSIGN_OR_RETURN(std::vector<SentTransaction> open, transactions_.Open(key));
  if (open.empty()) return open;
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const int64_t mined_count, CountMined(key));
  if (open.front().nonce < mined_count) {
    ABSL_RETURN_IF_ERROR(transactions_.CloseBelow(key, mined_count));
  } else if (open.front().nonce > mined_count && key == gas_.address()) {
    ABSL_RETURN_IF_ERROR(transactions_.ReopenFrom(mined_count));
  }
  std::erase_if(open, [&, now = clock_()](const SentTransaction& each) {
    return each.nonce < mined_count || now - each.signings.front().time < kResendAfter;
  });
  return open;
}

absl::Status Sender::Hasten(const std::vector<SentTransaction>& waiting) {
  if (IsOverdue(waiting.front()) && clock_() - node_changed_ > replace_after_) {
    node_changed_ = clock_();
    node_.PreferNext();
  }
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> market, gas_.MarketFees(head));
  ABSL_ASSIGN_OR_RETURN(const int64_t known_count,
                        node_.TransactionCount(gas_.address(), At::Pending()));
  for (const SentTransaction& transaction : waiting) {
    if (transaction.nonce < known_count && !IsOverdue(transaction)) continue;
    ABSL_ASSIGN_OR_RETURN(const Signing signing, BestOffer(transaction, market));
    // No later nonce can be mined before this one.
    ABSL_RETURN_IF_ERROR(node_.Broadcast(signing.bytes));
  }
  return absl::OkStatus();
}

bool Sender::IsOverdue(const SentTransaction& transaction) const {
  return clock_() - transaction.signings.front().time > replace_after_;
}

absl::StatusOr<Signing> Sender::BestOffer(const SentTransaction& transaction,
                                          const std::optional<Fees>& market) {
  const Signing& newest = transaction.signings.front();
  if (!market || !IsOverdue(transaction)) return newest;
  const std::optional<Fees> raised = newest.fees.Raised(*market, gas_.FeeCeiling());
  if (!raised) return newest;
  log::Info("raising a transaction's fee", {{"nonce", transaction.nonce}, {"wei", raised->max}});
  return transactions_.SignAgain(transaction, *raised);
}

absl::StatusOr<int64_t> Sender::CountMined(const evm::Address& key) {
  ABSL_ASSIGN_OR_RETURN(const int64_t count, node_.TransactionCount(key, At::Latest()));
  if (key != gas_.address()) return count;
  const absl::MutexLock lock(mutex_);
  mined_count_ = count;
  mined_count_read_ = clock_();
  return count;
}

absl::StatusOr<int64_t> Sender::RecentCount() {
  if (const absl::MutexLock lock(mutex_); clock_() - mined_count_read_ < kCountLife) {
    return mined_count_;
  }
  return CountMined(gas_.address());
}

}  // namespace tollbox::payment
