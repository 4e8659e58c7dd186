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

bool IsBooked(Transaction& sql, const std::string& transaction) {
  return sql
      .QueryOne(R"(
      SELECT EXISTS (SELECT FROM payments WHERE reference = $1 AND paid_block IS NOT NULL)
          OR EXISTS (SELECT FROM redemptions JOIN transaction_attempts USING (transaction_id)
                     WHERE state = 'sent' AND hash = $1) AS booked)",
                {transaction})
      ->Flag("booked");
}

// The payment whose authorization made this transfer, if the books have ever seen it.
absl::StatusOr<std::optional<Payment>> PaymentBehind(const Sources& sources, const Log& transfer) {
  const evm::Network& network = sources.settings.chain->network;
  ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt,
                        sources.witnesses.node().GetReceipt(transfer.transaction));
  if (!receipt) return absl::UnavailableError("the node's receipts are behind its logs");
  const evm::Word used = evm::Hash("AuthorizationUsed(address,bytes32)");
  const auto log =
      std::ranges::adjacent_find(receipt->logs, [&](const Log& first, const Log& next) {
        return first.contract == transfer.contract && first.topics.size() == 3 &&
               first.topics[0] == used && next.topics == transfer.topics &&
               next.data == transfer.data;
      });
  if (log == receipt->logs.end()) return std::nullopt;
  const std::string id =
      absl::StrCat(network.Caip2(), ":", network.usdc.contract.ToString(), ":",
                   evm::Address::FromBytes(log->topics[1].bytes().substr(12)).ToString(), ":",
                   log->topics[2].ToHex());
  return sources.database.Transact([&](Transaction& sql) { return Payment::Find(sql, id); });
}

absl::Status CheckTransfer(const Sources& sources, const Log& log, Page& page) {
  const int64_t amount = evm::DecodeWord(log.data).value_or(evm::Word()).Saturated();
  // Transfers of nothing are a common nuisance.
  if (log.topics.size() != 3 || amount == 0) return absl::OkStatus();
  page.Checked("transfers");
  ABSL_ASSIGN_OR_RETURN(const bool booked, sources.database.Transact([&](Transaction& sql) {
    return IsBooked(sql, log.transaction);
  }));
  if (booked) return absl::OkStatus();

  const std::string from = evm::Address::FromBytes(log.topics[1].bytes().substr(12)).ToString();
  ABSL_ASSIGN_OR_RETURN(const std::optional<Payment> payment, PaymentBehind(sources, log));
  if (!payment) {
    page.Unexplained({"transaction " + log.transaction, from, amount}, "it paid for no job here");
  } else if (payment->state == State::kReleased || payment->state == State::kFailed) {
    page.OwedByUs({"job " + payment->job_id, from, amount},
                  "we left a payment unspent, and someone sent it in " + log.transaction);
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

  const json::Array topics = {evm::Hash("Transfer(address,address,uint256)").ToHex(), nullptr,
                              evm::Word(chain.pay_to).ToHex()};
  ABSL_ASSIGN_OR_RETURN(const LogWindow window,
                        node.ReadLogs(chain.network.usdc.contract, topics, first, head.number));
  if (window.last_block < head.number) page.next = absl::StrCat(window.last_block + 1);
  for (const Log& log : window.logs) ABSL_RETURN_IF_ERROR(CheckTransfer(sources, log, page));
  return absl::OkStatus();
}

}  // namespace tollbox::payment::audit
