#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "payment-svc/rails/eip3009/eip3009.h"
#include "payment-svc/records/pruned_jobs.h"

namespace tollbox::payment {
namespace {

using audit::Page;
using postgres::Row;
using postgres::Transaction;

constexpr size_t kTransactionsPerPage = 16;
// A later audit searches these again: an hour on Base, for reorganizations and payments under way.
constexpr int64_t kOverlapBlocks = 1800;
// Ends a cursor once a transfer was owed, which a later audit must find again.
constexpr std::string_view kOwedMark = " owed";

struct AuditSources {
  postgres::Database& database;
  const Chain& chain;
};

// Whether the chain has the transfer that `paid` authorizes, to `to` and from its payer if it has
// one. `receipt` is kept between calls, for payments that share their transaction.
absl::StatusOr<bool> ShowsTransfer(const Chain& chain, const Payment& paid, int64_t block,
                                   const std::string& to, Receipt& receipt) {
  if (paid.claim.credential.size() < size_t{6} * 32) return false;
  const auto authorization = SignedOf(paid).authorization;
  if (authorization.to.ToString() != to ||
      authorization.value != evm::Word(paid.claim.terms.amount()) ||
      (!paid.claim.payer.empty() && authorization.from.ToString() != paid.claim.payer)) {
    return false;
  }
  const Authorizations authorizations(chain.node(), chain.token());
  if (receipt.transaction != paid.reference) {
    ABSL_ASSIGN_OR_RETURN(receipt, chain.node().GetPastReceipt(paid.reference, block));
  }
  if (authorizations.PaidIn(receipt, authorization)) return true;

  // After a reorganization, another transaction may have carried it.
  const absl::Status behind = absl::UnavailableError("the node is behind the books");
  ABSL_ASSIGN_OR_RETURN(const Block head, chain.node().GetBlock(At::Latest()));
  if (head.number < block) return behind;
  ABSL_ASSIGN_OR_RETURN(const bool spent,
                        authorizations.IsSpent(authorization, At::Number(head.number)));
  if (!spent) return false;
  ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations.FateAt(paid, head));
  if (std::holds_alternative<Undecided>(fate)) return behind;
  return std::holds_alternative<Arrived>(fate);
}

std::string PayeeOf(const Payment& payment) {
  const auto& details = payment.claim.terms.details();
  return details.contains("payTo") ? details.at("payTo") : "";
}

// Each payment is on the chain. It goes a transaction at a time, since many payments share one.
// A purchase of credit that is known to be undone is reported with its account. Those that an
// earlier audit has seen are sampled.
absl::Status CheckAuthorizations(const AuditSources& sources, Page& page) {
  ABSL_ASSIGN_OR_RETURN(const auto rows, sources.database.Transact([&](Transaction& sql) {
    return sql.Query(
        R"(
        SELECT *, EXISTS (SELECT FROM credits WHERE payment_id = id AND frozen) AS undone
        FROM payments
        WHERE paid_block IS NOT NULL AND rail = $3 AND method = $4 AND reference = ANY(ARRAY(
          SELECT DISTINCT reference FROM payments
          WHERE paid_block IS NOT NULL AND rail = $3 AND method = $4 AND reference > $1
            AND ((paid_at < $5) IS NOT TRUE
                 OR hashtext(reference) & 255 = (current_date - date '1970-01-01') & 255)
          ORDER BY reference LIMIT $2))
        ORDER BY reference)",
        {page.cursor, kTransactionsPerPage, sources.chain.settings().Name(), kEip3009Method,
         page.closed_by});
  }));
  if (!rows.empty()) page.next = rows.back().Text("reference");
  Receipt last;
  for (const Row& row : rows) {
    const Payment payment = Payment::FromRow(row);
    if (payment.state != State::kPaid || row.Flag("undone")) continue;
    ABSL_ASSIGN_OR_RETURN(
        const bool shown,
        ShowsTransfer(sources.chain, payment, row.Integer("paid_block"), PayeeOf(payment), last));
    if (shown) continue;
    page.Mismatch({"job " + payment.job_id, payment.claim.payer, payment.claim.terms.amount()},
                  audit::kNotShown);
  }
  return absl::OkStatus();
}

// Before the books' first look at this chain, no money can have been meant for them.
absl::StatusOr<int64_t> FirstBlock(const AuditSources& sources, const Page& page) {
  const std::string_view cursor = absl::StripSuffix(page.cursor, kOwedMark);
  if (int64_t block = 0; absl::SimpleAtoi(cursor, &block)) return block;
  const auto searched = page.since.blocks().find(sources.chain.settings().Name());
  if (searched != page.since.blocks().end()) return std::max(searched->second, page.from_block);
  return sources.database.Transact([&](Transaction& sql) {
    const Row first = *sql.QueryOne(R"(
        SELECT least((SELECT min(checked_block) FROM payments WHERE rail = $1),
                     (SELECT first_block FROM pruned_rails WHERE rail = $1),
                     (SELECT min(sent_block) FROM redemptions WHERE rail = $1)) AS block)",
                                    {sources.chain.settings().Name()});
    return first.IsNull("block") ? INT64_MAX : std::max(first.Integer("block"), page.from_block);
  });
}

// Whether the books have all `count` of this transaction's transfers to the payee.
bool IsBooked(Transaction& sql, const std::string& transaction, size_t count,
              const evm::Address& payee) {
  return sql
      .QueryOne(R"(
      SELECT count(*) FILTER (WHERE details->>'payTo' = $3)
             + (SELECT count(*) FROM pruned_jobs WHERE reference = $1) = $2
          OR EXISTS (SELECT FROM redemptions WHERE reference = $1 AND state = 'paid')
          OR EXISTS (SELECT FROM redemptions JOIN transaction_attempts USING (transaction_id)
                     WHERE state IN ('sent', 'stranded') AND hash = $1) AS booked
      FROM payments WHERE reference = $1 AND paid_block IS NOT NULL)",
                {transaction, count, payee.ToString()})
      ->Flag("booked");
}

std::string AddressIn(const evm::Word& topic) {
  return evm::Address::FromBytes(topic.bytes().substr(12)).ToString();
}

int64_t AmountOf(const Log& transfer) {
  return evm::DecodeWord(transfer.data).value_or(evm::Word()).Saturated();
}

// Transfers of nothing are a common nuisance.
bool PaysUs(const ChainSettings& chain, const Log& log) {
  return log.contract == chain.network.usdc.contract && log.topics.size() == 3 &&
         log.topics[2] == evm::Word(chain.pay_to) && log.topics[0] == Token::TransferTopic() &&
         AmountOf(log) > 0;
}

// The payment whose authorization made a transfer, if the books have ever seen it. The token logs
// an authorization's use just before its transfer.
absl::StatusOr<std::optional<Payment>> PaymentBehind(const AuditSources& sources,
                                                     const Log* before) {
  const evm::Network& network = sources.chain.settings().network;
  if (before == nullptr || before->contract != network.usdc.contract ||
      before->topics.size() != 3 ||
      before->topics[0] != evm::Hash("AuthorizationUsed(address,bytes32)")) {
    return std::nullopt;
  }
  const std::string id = absl::StrCat(network.Caip2(), ":", network.usdc.contract.ToString(), ":",
                                      AddressIn(before->topics[1]), ":", before->topics[2].ToHex());
  return sources.database.Transact([&](Transaction& sql) {
    std::optional<Payment> payment = Payment::Find(sql, id);
    if (!payment && pruned_jobs::HasPayment(sql, id)) payment = Payment{.state = State::kPaid};
    return payment;
  });
}

absl::Status CheckTransfer(const AuditSources& sources, const Log& log, const Log* before,
                           Page& page) {
  const std::string from = AddressIn(log.topics[1]);
  ABSL_ASSIGN_OR_RETURN(const std::optional<Payment> payment, PaymentBehind(sources, before));
  if (!payment) {
    page.Add(Page::Finding::KIND_UNEXPLAINED,
             {"transaction " + log.transaction, from, AmountOf(log)}, "it paid for no job here");
  } else if (payment->state == State::kReleased || payment->state == State::kFailed) {
    page.OwedByUs({"job " + payment->job_id, from, AmountOf(log)},
                  "we left a payment unspent, and someone sent it in " + log.transaction);
  }
  return absl::OkStatus();
}

// One transaction may carry many transfers, and not all need be ours.
absl::Status CheckTransaction(const AuditSources& sources, const std::string& transaction,
                              size_t count, Page& page) {
  const ChainSettings& chain = sources.chain.settings();
  ABSL_ASSIGN_OR_RETURN(const bool booked, sources.database.Transact([&](Transaction& sql) {
    return IsBooked(sql, transaction, count, chain.pay_to);
  }));
  if (booked) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt,
                        sources.chain.node().GetReceipt(transaction));
  if (!receipt) return absl::UnavailableError("the node's receipts are behind its logs");
  const Log* before = nullptr;
  for (const Log& log : receipt->logs) {
    if (PaysUs(chain, log)) ABSL_RETURN_IF_ERROR(CheckTransfer(sources, log, before, page));
    before = &log;
  }
  return absl::OkStatus();
}

// Says from which block a later audit is to search. Those up to `last` need no second look.
void MarkReached(const std::string& rail, int64_t first, int64_t last, Page& page) {
  const bool was_owed = page.cursor.ends_with(kOwedMark);
  const bool is_owed = std::ranges::contains(page.found.findings(), Page::Finding::KIND_OWED_BY_US,
                                             &Page::Finding::kind);
  if (!was_owed && (page.cursor.empty() || last >= first)) {
    (*page.found.mutable_reached()->mutable_blocks())[rail] =
        is_owed ? first : std::max(first, last);
  }
  if (!page.next.empty() && (was_owed || is_owed)) page.next += kOwedMark;
}

// Each transfer to the payee is in the books.
absl::Status CheckTransfers(const AuditSources& sources, Page& page) {
  const ChainSettings& chain = sources.chain.settings();
  const Node& node = sources.chain.node();
  ABSL_ASSIGN_OR_RETURN(const int64_t first, FirstBlock(sources, page));
  ABSL_ASSIGN_OR_RETURN(const Block head, node.GetBlock(At::Latest()));
  if (first > head.number) return absl::OkStatus();

  const json::Array topics = {Token::TransferTopic().ToHex(), nullptr,
                              evm::Word(chain.pay_to).ToHex()};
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
  MarkReached(chain.Name(), first, std::min(window.last_block, head.number - kOverlapBlocks), page);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> Eip3009::ShowsPayment(const Payment& paid, int64_t block) const {
  Receipt receipt;
  return ShowsTransfer(chain_, paid, block, PayeeOf(paid), receipt);
}

absl::StatusOr<bool> Eip3009::ShowsRefund(const Refund& paid) const {
  Payment transfer{.claim = {.credential = paid.credential},
                   .checked_block = paid.checked_block,
                   .reference = paid.reference};
  transfer.claim.terms.set_amount(paid.amount);
  Receipt receipt;
  return ShowsTransfer(chain_, transfer, paid.paid_block, paid.recipient, receipt);
}

std::vector<audit::Pass> Eip3009::AuditPasses() const {
  const AuditSources sources{database_, chain_};
  return {std::bind_front(CheckAuthorizations, sources), std::bind_front(CheckTransfers, sources)};
}

}  // namespace tollbox::payment
