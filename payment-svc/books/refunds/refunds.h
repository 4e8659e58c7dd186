#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/postgres/database.h"
#include "payment-svc/books/ledger/ledger.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/records/payment.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::payment {

// A UUID, in lower case.
bool IsJobId(std::string_view text);
// Why a free job has no refund.
absl::Status NothingCharged(std::string_view protocol);

// The refunds in the books: at most one for a job, whoever asks for it. Storing one decides that
// the money goes back, and the Refunder then pays it. Calls block, and replicas may race.
class Refunds {
 public:
  // The rails on which we can send money, by name, each with the smallest amount that it moves.
  using Units = std::map<std::string, int64_t>;

  Refunds(postgres::Database& database, Units rails, telemetry::Registry& metrics, Clock clock);

  absl::StatusOr<std::optional<Refund>> Find(const std::string& job_id);

  // PaymentService.Refund.
  absl::StatusOr<v1::RefundResponse> Record(const v1::RefundRequest& request);
  // Refunds jobs that have no result, and have had no attempt for kRetryWindow if they started, or
  // for a day if they are only paid for.
  absl::Status Sweep(const FindReceipts& find_receipts);

  // What the operator's refund of the job would be. It stores nothing.
  // NotFound: there is no such job. FailedPrecondition: the message says why not, and what to do.
  absl::StatusOr<Refund> Draft(const std::string& job_id);
  // Stores that refund, and ends what the job's payment buys. False if the job has a refund
  // already. It fails as Draft does.
  absl::StatusOr<bool> RecordForOperator(const std::string& job_id);
  // Makes a stored refund due now, whatever the gas costs. False if the job has none.
  absl::StatusOr<bool> Expedite(const std::string& job_id);

  // Some of those that are due to be paid on this rail, and some that are paid and not logged.
  absl::StatusOr<std::vector<Refund>> Due(const std::string& rail);
  absl::StatusOr<std::vector<Refund>> Unlogged();
  // The sum of those that have a credential, and are not yet seen on that rail.
  absl::StatusOr<int64_t> Outstanding(const std::string& rail);

  // Takes it off the debt that its job left. False while that debt is being redeemed.
  absl::StatusOr<bool> DeductFromDebt(const Refund& refund);
  // Keeps the first credential that any replica offers, and gives the refund with that one.
  absl::StatusOr<Refund> RecordCredential(const Refund& refund);
  absl::Status Postpone(const Refund& refund, absl::Duration delay, std::string_view obstacle);
  absl::Status RecordArrival(const Refund& refund, const Arrived& arrived);
  absl::Status RecordEntry(const Refund& refund, const std::string& proof_hash);

 private:
  absl::Status CheckRefundable(const std::optional<postgres::Row>& job) const;
  // Gives the amount, or zero if there is nothing to give back or the job has its refund.
  int64_t Store(postgres::Transaction& sql, const postgres::Row& job, std::string_view reason,
                int64_t amount) const;
  void Count(int64_t amount);

  postgres::Database& database_;
  const Units rails_;
  const Clock clock_;
  telemetry::Counter& refunded_dollars_total_;
};

}  // namespace tollbox::payment
