#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "common/async/worker_pool.h"
#include "common/postgres/database.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/records/order.h"
#include "payment-svc/records/payment.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::payment {

// For this long after a job was last heard of, a fresh payment for the same request counts as a
// retry. Only then is a started job with no result refunded unasked, so that no retry runs it anew.
inline constexpr absl::Duration kRetryWindow = absl::Minutes(10);

// An order, and what its rail says of its claim, if it has been asked.
struct OrderAndFunds {
  const Order& order;
  std::optional<Funds> funds;
};

// An attempt has begun, or the job was delivered before and may be replayed with no lease.
struct Granted {
  v1::Attempt attempt;
  // The job's payment, which may be an earlier one than the order brought.
  Payment payment;
  bool delivered = false;
  // An earlier attempt may have started a job with effects.
  bool started = false;
  // The payer has not earned credit for the length of a run.
  bool capture_first = false;
  job::v1::Decision decision;
  // For a draw: who bought the credit, or granted the allowance.
  std::string account_owner;
};

// Something else must end first. Ask again shortly.
struct Busy {
  std::string job_id;
};

// Nothing was changed. Ask again, with what the rail says of the claim.
struct NeedsFunds {};

using Verdict = std::variant<Granted, Busy, NeedsFunds, Problem>;

// Ties each payment and each idempotency key to one job, and each job to one attempt at a time.
// Every call is one blocking transaction, safe from any thread and any replica.
class Holds {
 public:
  struct Options {
    absl::Duration lease;
    // How many payments may fail by their payers' fault in an hour before strangers pay first.
    int64_t failure_budget = 0;
    AllowanceRules allowances;
  };

  Holds(postgres::Database& database, Options options, Clock clock)
      : database_(database), options_(std::move(options)), clock_(std::move(clock)) {}

  const Options& options() const { return options_; }

  // A claim that is already live is followed whatever `funds` say, since it may have been settled.
  absl::StatusOr<Verdict> Hold(const Order& order, const std::optional<Funds>& funds);
  // The same for many, as if in turn. It gives nothing for an order that may repeat an earlier one,
  // which is left to Hold.
  absl::StatusOr<std::vector<std::optional<Verdict>>> HoldNew(
      std::span<const OrderAndFunds> requests);

  // Resumes the job that has the order's key and digest, whoever paid for it, if its capture began.
  // It starts no job. REQUIRES: the order's claim is a free one.
  absl::StatusOr<std::optional<Verdict>> ResumeByKey(Order order);

  // These four do nothing for an attempt that is not its job's newest.
  absl::Status Renew(const v1::Attempt& attempt, bool caller_gone);
  // Queues each job's payment for settlement, or charges its account, and gives the payment.
  // Nothing for an attempt that has ended.
  absl::StatusOr<std::vector<std::optional<Payment>>> Capture(
      std::span<const v1::CaptureRequest* const> requests);
  // Marks each job as started by its attempt, unless that has ended or another started the job.
  absl::StatusOr<std::vector<v1::MarkStartedResponse>> MarkStarted(
      std::span<const v1::MarkStartedRequest* const> requests);
  // Leaves each payment unspent, unless its capture began.
  absl::StatusOr<std::vector<v1::ReleaseResponse>> Release(
      std::span<const v1::ReleaseRequest* const> requests);

  // Releases for attempts whose leases ran out, and gives their jobs' ids.
  absl::StatusOr<std::vector<std::string>> ReleaseExpired();

 private:
  postgres::Database& database_;
  const Options options_;
  const Clock clock_;
};

// Secrets that stand for jobs whose callers could not wait. Thread-safe.
// Its methods are PaymentService's, whose proto gives their contracts.
class Handles {
 public:
  Handles(postgres::Database& database, Clock clock)
      : database_(database), clock_(std::move(clock)) {}

  Task<absl::StatusOr<v1::CreateHandleResponse>> CreateHandle(v1::CreateHandleRequest request);
  Task<absl::StatusOr<v1::RedeemHandleResponse>> RedeemHandle(v1::RedeemHandleRequest request);

 private:
  postgres::Database& database_;
  const Clock clock_;
  WorkerPool store_{1, 1024};
};

}  // namespace tollbox::payment
