#include "payment-svc/books/audit/audit.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment::audit {

absl::StatusOr<books::v1::ReconcileResponse> Reconcile(const Sources& sources,
                                                       const books::v1::ReconcileRequest& request) {
  std::vector<Pass> passes;
  for (const auto check : {CheckEntries, CheckPayments, CheckRefunds, CheckAccounts}) {
    passes.emplace_back(std::bind_front(check, std::cref(sources)));
  }
  for (const auto& rail : sources.rails.all()) passes.append_range(rail->AuditPasses());

  const std::pair<std::string, std::string> token =
      absl::StrSplit(request.page_token(), absl::MaxSplits(':', 1));
  size_t pass = 0;
  if ((!token.first.empty() && !absl::SimpleAtoi(token.first, &pass)) || pass >= passes.size()) {
    return absl::InvalidArgumentError("page_token must be empty, or an earlier reply's");
  }
  Page page{.cursor = token.second, .from_block = request.from_block()};
  ABSL_RETURN_IF_ERROR(passes[pass](page));
  if (page.next.empty()) ++pass;
  if (pass < passes.size()) page.found.set_next_page_token(absl::StrCat(pass, ":", page.next));
  return std::move(page.found);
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
