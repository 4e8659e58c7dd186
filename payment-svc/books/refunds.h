#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "common/postgres/database.h"
#include "payment-svc/clock.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/methods/credential.h"

namespace tollbox::payment {

// A UUID, in lower case.
bool IsJobId(std::string_view text);

// A row of `refunds`.
struct Refund {
  static Refund FromRow(const postgres::Row& row);
  static std::optional<Refund> Find(postgres::Transaction& sql, const std::string& job_id);

  // Such a one is paid as it is stored.
  bool IsToCredit() const { return recipient.starts_with("account:"); }
  bool IsToCard() const { return rail == kStripeMethod; }
  // The wallet that signed its authorization. Empty if it has none.
  std::string Sender() const;

  std::string job_id;
  std::string payment_id;
  int64_t amount = 0;
  std::string recipient;
  std::string rail;
  // The gas wallet's authorization, or for a card, the id of its payment.
  std::string credential;
  int64_t checked_block = 0;
  std::string reference;
  std::string proof_hash;
};

// The refunds in the books. Calls block, and replicas may race.
class Refunds {
 public:
  // `rails` are those on which we can send money.
  Refunds(postgres::Database& database, std::vector<std::string> rails, Clock clock)
      : database_(database), rails_(std::move(rails)), clock_(std::move(clock)) {}

  absl::StatusOr<std::optional<Refund>> Find(const std::string& job_id);

  // What refunding the job would take. It stores nothing.
  // NotFound: there is no such job. FailedPrecondition: the message says why not, and what to do.
  absl::StatusOr<Refund> Draft(const std::string& job_id);
  // Stores a draft, with its credential if it is on chain, and ends what the job's payment buys.
  // False if the job has a refund already. It fails as Draft does.
  absl::StatusOr<bool> Store(const Refund& refund);

  // The sum of those that are stored, and not yet seen on that rail.
  absl::StatusOr<int64_t> Outstanding(const std::string& rail);
  // Those that are yet to be paid or logged, oldest first.
  absl::StatusOr<std::vector<Refund>> Unfinished();
  absl::Status RecordArrival(const Refund& refund, const Arrived& arrived);
  absl::Status RecordEntry(const Refund& refund, const std::string& proof_hash);

 private:
  absl::StatusOr<Refund> DraftFrom(const std::optional<postgres::Row>& job) const;

  postgres::Database& database_;
  const std::vector<std::string> rails_;
  const Clock clock_;
};

}  // namespace tollbox::payment
