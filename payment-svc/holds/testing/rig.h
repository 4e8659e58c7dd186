#pragma once

#include <string>
#include <vector>

#include "common/postgres/testing/test_database.h"
#include "common/testing/support.h"
#include "payment-svc/holds/holds.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/migrations.h"

namespace tollbox::payment {

inline constexpr int64_t kCent = 10'000;
inline constexpr absl::Duration kLease = absl::Seconds(10);
// Its private key is 1.
inline constexpr char kGasAddress[] = "0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf";

// Holds and settlements on a real database, with a clock that the test moves.
class HoldsRig {
 public:
  // A one-cent payment called `id`, from the payer "wallet".
  Order Paying(std::string id, std::string request = "request", std::string key = "") const;
  Order Free(std::string key) const;

  // As the service does it: first without the funds, and again if they are needed.
  Verdict Hold(const Order& order, const Funds& funds = {.balance = 100 * kCent});
  // Throws unless an attempt begins.
  Granted Grant(const Order& order) { return std::get<Granted>(Hold(order)); }
  std::optional<Payment> Capture(const v1::Attempt& attempt);
  bool MarkStarted(const v1::Attempt& attempt);
  void Release(const v1::Attempt& attempt, bool delivered, bool never_started = false);
  void Decide(const std::string& payment_id, const Fate& fate);
  // Holds, captures, is paid, and releases.
  Granted Complete(const Order& order, bool delivered);
  // Moves the clock, and recovers what has expired.
  void Pass(absl::Duration time);

  State StateOf(const std::string& payment_id) {
    return test::Must(settlements.Get(payment_id)).state;
  }
  std::vector<postgres::Row> Query(std::string_view sql);

  absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  postgres::TestDatabase database{kMigrations};
  telemetry::Registry metrics;
  Holds holds{*database,
              {.lease = kLease,
               .failure_budget = 1,
               .allowances = {"chain/1", kGasAddress, 6 * kCent, 8 * kCent}},
              [this] { return now; }};
  Settlements settlements{*database, metrics, [this] { return now; }};
};

// The refusal's code, or "granted" or "busy".
std::string Summary(const Verdict& verdict);

}  // namespace tollbox::payment
