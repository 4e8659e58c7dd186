#pragma once

#include <span>
#include <string>
#include <vector>

#include "payment-svc/records/order.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::payment {

// A row of `jobs`: what ties a request, however often it is repeated, to one run and one charge.
struct Job {
  // Reads its charge too.
  static Job Read(postgres::Transaction& sql, const postgres::Row& row);

  // The newest.
  v1::Attempt attempt;
  std::string operation;
  std::string request_digest;
  // In the far past when no attempt is at work.
  absl::Time lease_until;
  // When an attempt was last heard from.
  absl::Time alive_at;
  bool started = false;
  bool result_stored = false;
  bool delivered = false;
  bool refunded = false;
  bool result_lost = false;
  job::v1::Decision decision;
  // The one payment or draw that may be captured for it. A free job's is made up from this row.
  Payment charge;
};

// An attempt that a statement changed, and where its job's charge is.
struct ChangedAttempt {
  bool Is(const v1::Attempt& other) const {
    return job_id == other.job_id() && number == other.number();
  }

  std::string job_id;
  int64_t number = 0;
  // At most one of these is set.
  std::string payment_id;
  std::string draw_id;
};

// Every write to `jobs`, and to the keys and handles that name a job. Each function is a part of
// its caller's transaction. One that takes attempts ignores any that is not its job's newest.
namespace job_store {

// Each starts at its first attempt.
void Insert(postgres::Transaction& sql, std::span<const PlacedOrder> orders, absl::Time now,
            absl::Duration lease);
// A key that has a job keeps it.
void BindKeys(postgres::Transaction& sql, std::span<const PlacedOrder> orders);
void AddHandle(postgres::Transaction& sql, const std::string& hash, const std::string& job_id);

// Starts the job's next attempt, which is paid for by that payment or draw, or is free.
v1::Attempt NextAttempt(postgres::Transaction& sql, const std::string& job_id,
                        const std::string& charge_id, absl::Time now, absl::Duration lease);
void Renew(postgres::Transaction& sql, const v1::Attempt& attempt, bool caller_gone, absl::Time now,
           absl::Duration lease);
// Restarts the time in which the job's caller may collect its result.
void KeepAlive(postgres::Transaction& sql, const std::string& job_id, absl::Time now);

// These two also ignore an attempt that has ended, and a job that is refunded.
std::vector<ChangedAttempt> Capture(postgres::Transaction& sql,
                                    std::span<const v1::CaptureRequest* const> requests,
                                    absl::Time now, absl::Duration lease);
std::vector<ChangedAttempt> MarkStarted(postgres::Transaction& sql,
                                        std::span<const v1::MarkStartedRequest* const> requests);
std::vector<ChangedAttempt> Release(postgres::Transaction& sql,
                                    std::span<const v1::ReleaseRequest* const> requests,
                                    absl::Time now);
// Ends some of the attempts whose leases have run out.
std::vector<ChangedAttempt> ReleaseExpired(postgres::Transaction& sql, absl::Time now);

void MarkResultsStored(postgres::Transaction& sql, const std::vector<std::string>& job_ids);
// Its payment and its keys buy nothing more.
void MarkRefunded(postgres::Transaction& sql, const std::string& job_id, bool result_lost);
// With its keys, its handles and its order of credit. REQUIRES: its charges are deleted.
void Delete(postgres::Transaction& sql, const std::string& job_id);

}  // namespace job_store
}  // namespace tollbox::payment
