#pragma once

#include <absl/status/statusor.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/postgres/database.h"
#include "common/rpc/client/client.h"
#include "libs/json/value.h"
#include "payment-svc/rails/rails.h"
#include "tollbox/books/v1/books.pb.h"

// The audit is a series of passes, each over one kind of record, a page at a time. Nothing is kept
// between pages, so memory does not grow with the books. Calls block, and are thread-safe.
//
// Money is written to a rail, then to the books, then to the log. A pass reads the later record
// first, or sees in the books that it is yet to be written, so live traffic is never a mismatch.
namespace tollbox::payment::audit {

struct Sources {
  postgres::Database& database;
  const rpc::Client& ledger;
  const Rails& rails;
  Clock clock;
};

absl::StatusOr<books::v1::ReconcileResponse> Reconcile(const Sources& sources,
                                                       const books::v1::ReconcileRequest& request);

// What follows is for the passes.

inline constexpr absl::Duration kLedgerTimeout = absl::Seconds(30);

// Which entries the log has about these subjects, by kind and subject.
using Logged = std::set<std::pair<std::string, std::string>>;
absl::StatusOr<Logged> FindLogged(const Sources& sources, const std::vector<std::string>& subjects);

// Whether an entry's `payment` is that of this row of `charges`.
bool SameTerms(const json::Value& logged, const postgres::Row& row);

// The passes that are the same for every rail. A rail may add its own.
// Each entry about money has its row, with the same terms.
absl::Status CheckEntries(const Sources& sources, Page& page);
// Each payment is in the log and on its rail, and bought a job.
absl::Status CheckPayments(const Sources& sources, Page& page);
absl::Status CheckRefunds(const Sources& sources, Page& page);
// Each account's totals are the sums of its payments.
absl::Status CheckAccounts(const Sources& sources, Page& page);

}  // namespace tollbox::payment::audit
