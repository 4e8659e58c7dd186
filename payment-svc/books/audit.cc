#include "payment-svc/books/audit.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment::audit {
namespace {

using books::v1::Finding;

constexpr std::array kPasses = {CheckEntries,  CheckPayments,    CheckAuthorizations, CheckRefunds,
                                CheckAccounts, CheckRedemptions, CheckTransfers};

void Add(Page& page, Finding::Kind kind, const Item& item, std::string_view detail) {
  Finding& finding = *page.found.add_findings();
  finding.set_kind(kind);
  finding.set_subject(item.subject);
  finding.set_payer(item.payer);
  finding.set_amount(item.amount);
  finding.set_detail(detail);
}

}  // namespace

absl::StatusOr<books::v1::ReconcileResponse> Reconcile(const Sources& sources,
                                                       const books::v1::ReconcileRequest& request) {
  const std::pair<std::string, std::string> token =
      absl::StrSplit(request.page_token(), absl::MaxSplits(':', 1));
  size_t pass = 0;
  if ((!token.first.empty() && !absl::SimpleAtoi(token.first, &pass)) || pass >= kPasses.size()) {
    return absl::InvalidArgumentError("page_token must be empty, or an earlier reply's");
  }
  Page page{.cursor = token.second, .from_block = request.from_block()};
  ABSL_RETURN_IF_ERROR(kPasses[pass](sources, page));
  if (page.next.empty()) ++pass;
  if (pass < kPasses.size()) page.found.set_next_page_token(absl::StrCat(pass, ":", page.next));
  return std::move(page.found);
}

void Page::Mismatch(const Item& item, std::string_view detail) {
  Add(*this, Finding::KIND_MISMATCH, item, detail);
}

void Page::OwedByUs(const Item& item, std::string_view detail) {
  Add(*this, Finding::KIND_OWED_BY_US, item, detail);
}

void Page::OwedToUs(const Item& item, std::string_view detail) {
  Add(*this, Finding::KIND_OWED_TO_US, item, detail);
}

void Page::Unexplained(const Item& item, std::string_view detail) {
  Add(*this, Finding::KIND_UNEXPLAINED, item, detail);
}

void Page::ContinueAfter(const std::vector<postgres::Row>& rows, const char* key) {
  if (rows.size() == kPageSize) next = rows.back().Text(key);
}

absl::StatusOr<Logged> FindLogged(const Sources& sources,
                                  const std::vector<std::string>& subjects) {
  ledger::v1::FindEntriesRequest request;
  request.mutable_subjects()->Assign(subjects.begin(), subjects.end());
  ABSL_ASSIGN_OR_RETURN(
      const auto found,
      SyncWait(sources.ledger.Call<ledger::v1::FindEntriesResponse>(request, kLedgerTimeout)));
  Logged logged;
  for (const auto& entry : found.entries()) logged.emplace(entry.kind(), entry.subject());
  return logged;
}

}  // namespace tollbox::payment::audit
