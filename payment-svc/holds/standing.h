#pragma once

#include <map>
#include <span>
#include <string>
#include <tuple>

#include "payment-svc/holds/holds.h"

namespace tollbox::payment {

enum class Cover {
  kEnough,
  // It hangs on payments that are on their way, which the balance may already reflect.
  kInDoubt,
  kShort,
};

// How far a payer can be trusted with one more job.
struct Standing {
  // Weighs what the balance would have left against the payer's holds for other jobs.
  Cover CoverOf(int64_t left) const;

  // What those holds have yet to take from the balance.
  int64_t promised_at_least = 0;
  int64_t promised_at_most = 0;
  // True for a payer who left a job unpaid in the last day, and for one who has never paid while
  // more than the failure budget of jobs were left unpaid in the last hour.
  bool must_pay_first = false;
};

// The standings of one transaction's payers, which are all read when the first is wanted.
class Standings {
 public:
  Standings(postgres::Transaction& sql, std::span<const Asking> askings, int64_t failure_budget)
      : sql_(sql), askings_(askings), failure_budget_(failure_budget) {}

  // REQUIRES: the claim and the funds are an asking's. If there are several, the job is a new one.
  const Standing& Of(const Claim& claim, const Funds& funds, const std::string& job_id,
                     absl::Time now);

 private:
  void Read(const std::string& job_id, absl::Time now);

  postgres::Transaction& sql_;
  const std::span<const Asking> askings_;
  const int64_t failure_budget_;
  // By payer, rail, and the block of the balance.
  std::map<std::tuple<std::string, std::string, int64_t>, Standing> read_;
};

}  // namespace tollbox::payment
