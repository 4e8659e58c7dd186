#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "payment-svc/books/audit.h"

namespace tollbox::payment::audit {
namespace {

using postgres::Row;
using postgres::Transaction;

// Before the books' first look at this chain, no money can have been meant for them.
absl::StatusOr<int64_t> FirstBlock(const Sources& sources, const Page& page) {
  if (int64_t block = 0; absl::SimpleAtoi(page.cursor, &block)) return block;
  return sources.database.Transact([&](Transaction& sql) {
    const Row first = *sql.QueryOne(R"(
        SELECT least((SELECT min(checked_block) FROM payments WHERE rail = $1),
                     (SELECT min(sent_block) FROM redemptions WHERE rail = $1)) AS block)",
                                    {sources.settings.chain->Rail()});
    return first.IsNull("block") ? INT64_MAX : std::max(first.Integer("block"), page.from_block);
  });
}

// Whether the books have all `count` of this transaction's transfers to the payee.
bool IsBooked(Transaction& sql, const std::string& transaction, size_t count,
              const evm::Address& payee) {
  return sql
      .QueryOne(R"(
      SELECT count(*) FILTER (WHERE details->>'payTo' = $3) = $2
          OR EXISTS (SELECT FROM redemptions WHERE reference = $1 AND state = 'paid')
          OR EXISTS (SELECT FROM redemptions JOIN transaction_attempts USING (transaction_id)
                     WHERE state = 'sent' AND hash = $1) AS booked
      FROM payments WHERE reference = $1 AND paid_block IS NOT NULL)",
                {transaction, count, payee.ToString()})
      ->Flag("booked");
}

evm::Word TransferTopic() { return evm::Hash("Transfer(address,address,uint256)"); }

std::string AddressIn(const evm::Word& topic) {
  return evm::Address::FromBytes(topic.bytes().substr(12)).ToString();
}

int64_t AmountOf(const Log& transfer) {
  return evm::DecodeWord(transfer.data).value_or(evm::Word()).Saturated();
}

// Transfers of nothing are a common nuisance.
bool PaysUs(const ChainSettings& chain, const Log& log) {
  return log.contract == chain.network.usdc.contract && log.topics.size() == 3 &&
         log.topics[2] == evm::Word(chain.pay_to) && log.topics[0] == TransferTopic() &&
         AmountOf(log) > 0;
}

// The payment whose authorization made a transfer, if the books have ever seen it. The token logs
// an authorization's use just before its transfer.
absl::StatusOr<std::optional<Payment>> PaymentBehind(const Sources& sources, const Log* before) {
  const evm::Network& network = sources.settings.chain->network;
  if (before == nullptr || before->contract != network.usdc.contract ||
      before->topics.size() != 3 ||
      before->topics[0] != evm::Hash("AuthorizationUsed(address,bytes32)")) {
    return std::nullopt;
  }
  const std::string id = absl::StrCat(network.Caip2(), ":", network.usdc.contract.ToString(), ":",
                                      AddressIn(before->topics[1]), ":", before->topics[2].ToHex());
  return sources.database.Transact([&](Transaction& sql) { return Payment::Find(sql, id); });
}

absl::Status CheckTransfer(const Sources& sources, const Log& log, const Log* before, Page& page) {
  const std::string from = AddressIn(log.topics[1]);
  ABSL_ASSIGN_OR_RETURN(const std::optional<Payment> payment, PaymentBehind(sources, before));
  if (!payment) {
    page.Unexplained({"transaction " + log.transaction, from, AmountOf(log)},
                     "it paid for no job here");
  } else if (payment->state == State::kReleased || payment->state == State::kFailed) {
    page.OwedByUs({"job " + payment->job_id, from, AmountOf(log)},
                  "we left a payment unspent, and someone sent it in " + log.transaction);
  }
  return absl::OkStatus();
}

// One transaction may carry many transfers, and not all need be ours.
absl::Status CheckTransaction(const Sources& sources, const std::string& transaction, size_t count,
                              Page& page) {
  const ChainSettings& chain = *sources.settings.chain;
  ABSL_ASSIGN_OR_RETURN(const bool booked, sources.database.Transact([&](Transaction& sql) {
    return IsBooked(sql, transaction, count, chain.pay_to);
  }));
  if (booked) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt,
                        sources.witnesses.node().GetReceipt(transaction));
  if (!receipt) return absl::UnavailableError("the node's receipts are behind its logs");
  const Log* before = nullptr;
  for (const Log& log : receipt->logs) {
    if (PaysUs(chain, log)) ABSL_RETURN_IF_ERROR(CheckTransfer(sources, log, before, page));
    before = &log;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTransfers(const Sources& sources, Page& page) {
  if (!sources.settings.chain) return absl::OkStatus();
  const ChainSettings& chain = *sources.settings.chain;
  const Node& node = sources.witnesses.node();
  ABSL_ASSIGN_OR_RETURN(const int64_t first, FirstBlock(sources, page));
  ABSL_ASSIGN_OR_RETURN(const Block head, node.GetBlock(At::Latest()));
  if (first > head.number) return absl::OkStatus();

  const json::Array topics = {TransferTopic().ToHex(), nullptr, evm::Word(chain.pay_to).ToHex()};
  ABSL_ASSIGN_OR_RETURN(const LogWindow window,
                        node.ReadLogs(chain.network.usdc.contract, topics, first, head.number));
  if (window.last_block < head.number) page.next = absl::StrCat(window.last_block + 1);
  const auto together = [](const Log& a, const Log& b) { return a.transaction == b.transaction; };
  for (const auto& logs : window.logs | std::views::chunk_by(together)) {
    size_t count = 0;
    for (const Log& log : logs) {
      if (!PaysUs(chain, log)) continue;
      page.Checked("transfers");
      ++count;
    }
    if (count == 0) continue;
    ABSL_RETURN_IF_ERROR(CheckTransaction(sources, logs.front().transaction, count, page));
  }
  return absl::OkStatus();
}

}  // namespace tollbox::payment::audit
