#pragma once

#include <absl/status/statusor.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/postgres/database.h"
#include "common/rpc/client.h"
#include "libs/json/value.h"
#include "payment-svc/books/witnesses.h"
#include "payment-svc/records/clock.h"
#include "tollbox/books/v1/books.pb.h"

// The audit is a series of passes, each over one kind of record, a page at a time. Nothing is kept
// between pages, so memory does not grow with the books. Calls block, and are thread-safe.
//
// Money is written to a rail, then to the books, then to the log. A pass reads the later record
// first, or sees in the books that it is yet to be written, so live traffic is never a mismatch.
namespace tollbox::payment::audit {

struct Sources {
  const Settings& settings;
  postgres::Database& database;
  const rpc::Client& ledger;
  const Witnesses& witnesses;
  Clock clock;
};

absl::StatusOr<books::v1::ReconcileResponse> Reconcile(const Sources& sources,
                                                       const books::v1::ReconcileRequest& request);

// What follows is for the passes.

inline constexpr size_t kPageSize = 64;
inline constexpr absl::Duration kLedgerTimeout = absl::Seconds(30);

// What a finding is about.
struct Item {
  std::string subject;
  std::string payer;
  int64_t amount = 0;
};

struct Page {
  void Mismatch(const Item& item, std::string_view detail);
  void OwedByUs(const Item& item, std::string_view detail);
  void OwedToUs(const Item& item, std::string_view detail);
  void Unexplained(const Item& item, std::string_view detail);
  void Checked(std::string_view what) { ++(*found.mutable_checked())[what]; }
  void Skipped(std::string_view rail) { ++(*found.mutable_skipped())[rail]; }
  // Goes on after the last of these rows, if they filled the page.
  void ContinueAfter(const std::vector<postgres::Row>& rows, const char* key);

  // Where this page starts, and where the next does. Both are empty at their end of the pass.
  std::string cursor;
  std::string next;
  int64_t from_block = 0;
  books::v1::ReconcileResponse found;
};

// Which entries the log has about these subjects, by kind and subject.
using Logged = std::set<std::pair<std::string, std::string>>;
absl::StatusOr<Logged> FindLogged(const Sources& sources, const std::vector<std::string>& subjects);

// Whether an entry's `payment` is that of this row of `charges`.
bool SameTerms(const json::Value& logged, const postgres::Row& row);

// Each entry about money has its row, with the same terms.
absl::Status CheckEntries(const Sources& sources, Page& page);
// Each payment is in the log and on its rail, and bought a job.
absl::Status CheckPayments(const Sources& sources, Page& page);
// The chain's part of that for EIP-3009, a transaction at a time, since many payments share one.
absl::Status CheckAuthorizations(const Sources& sources, Page& page);
absl::Status CheckRefunds(const Sources& sources, Page& page);
// Each account's totals are the sums of its payments.
absl::Status CheckAccounts(const Sources& sources, Page& page);
// Each lump is the sum of its debts, and is on the chain.
absl::Status CheckRedemptions(const Sources& sources, Page& page);
// Each transfer to the payee is in the books.
absl::Status CheckTransfers(const Sources& sources, Page& page);

}  // namespace tollbox::payment::audit
