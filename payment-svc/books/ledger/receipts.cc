#include "payment-svc/books/ledger/receipts.h"

#include <absl/status/status_macros.h>

#include "libs/json/json.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment {

absl::StatusOr<ReceiptTerms> AskForReceiptTerms(const rpc::Client& ledger,
                                                const std::vector<std::string>& job_ids) {
  ledger::v1::FindEntriesRequest request;
  request.mutable_subjects()->Assign(job_ids.begin(), job_ids.end());
  ABSL_ASSIGN_OR_RETURN(const auto found, SyncWait(ledger.Call<ledger::v1::FindEntriesResponse>(
                                              request, absl::Seconds(3))));
  ReceiptTerms terms;
  for (const ledger::v1::LogEntry& entry : found.entries()) {
    if (entry.kind() != "job") continue;
    terms[entry.subject()] = json::Parse(entry.text()).value_or(json::Value())["payment"];
  }
  return terms;
}

}  // namespace tollbox::payment
