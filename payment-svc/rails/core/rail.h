#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/postgres/transaction.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/chain/chain.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/protocols/mpp.h"
#include "payment-svc/rails/core/breakers.h"
#include "payment-svc/records/payment.h"
#include "tollbox/books/v1/books.pb.h"
#include "tollbox/discovery/v1/discovery.pb.h"

// A rail is one way to move money, and its folder holds its whole life: its config, its offer, and
// how its payments are verified, settled, refunded and audited. rails/rails.cc lists them.

namespace tollbox::payment::audit {

inline constexpr size_t kPageSize = 64;

// What a finding is about.
struct Item {
  std::string subject;
  std::string payer;
  int64_t amount = 0;
};

// What one page of one pass of the audit has found.
struct Page {
  using Finding = books::v1::Finding;

  void Mismatch(const Item& item, std::string_view why) { Add(Finding::KIND_MISMATCH, item, why); }
  void OwedByUs(const Item& item, std::string_view why) {
    Add(Finding::KIND_OWED_BY_US, item, why);
  }
  void OwedToUs(const Item& item, std::string_view why) {
    Add(Finding::KIND_OWED_TO_US, item, why);
  }
  void Add(Finding::Kind kind, const Item& item, std::string_view why) {
    Finding& finding = *found.add_findings();
    finding.set_kind(kind);
    finding.set_subject(item.subject);
    finding.set_payer(item.payer);
    finding.set_amount(item.amount);
    finding.set_detail(why);
  }
  void Checked(std::string_view what) { ++(*found.mutable_checked())[what]; }
  void Skipped(std::string_view rail) { ++(*found.mutable_skipped())[rail]; }
  // Goes on after the last of these rows, if they filled the page.
  void ContinueAfter(const std::vector<postgres::Row>& rows, const char* key) {
    if (rows.size() == kPageSize) next = rows.back().Text(key);
  }

  // Where this page starts, and where the next does. Both are empty at their end of the pass.
  std::string cursor;
  std::string next;
  int64_t from_block = 0;
  // How far an earlier clean audit came, if this one goes on from there. What was closed by
  // `closed_by` need not be checked again.
  books::v1::Bookmark since;
  absl::Time closed_by = absl::UnixEpoch();
  books::v1::ReconcileResponse found;
};

// Checks one page of one kind of record. It blocks.
using Pass = std::function<absl::Status(Page&)>;

inline constexpr std::string_view kNotShown =
    "the books say paid, but its rail shows no such payment";

}  // namespace tollbox::payment::audit

namespace tollbox::payment {

// How long after its job a payment must still be good, so that there is time to settle it.
inline constexpr absl::Duration kSettlingMargin = absl::Seconds(10);

// Later times than the year 9999 mean never.
inline absl::Time TimeOf(const evm::Word& seconds) {
  return seconds.Saturated() < 253'402'300'800 ? absl::FromUnixSeconds(seconds.Saturated())
                                               : absl::InfiniteFuture();
}

// What a new payment must be good for.
struct Bill {
  int64_t amount = 0;
  absl::Duration run_time;
};

// What a rail may use of the rest of the service.
struct Backend {
  postgres::Database& database;
  Settlements& settlements;
  Breakers& breakers;
  telemetry::Registry& metrics;
  Chain& chain;
  Clock clock;
};

// Thread-safe. A call that gives a status may block.
class Rail {
 public:
  virtual ~Rail() = default;

  // FailedPrecondition: the config does not fit the rail. Unavailable: it is down.
  virtual absl::Status CheckSetup() const { return absl::OkStatus(); }
  // For a rail that no protocol offers: its part of a 402's body, and its entry in the tariff.
  virtual void AddToOffer(json::Value& /*body*/) const {}
  virtual std::optional<discovery::v1::WayToPay> WayToPay() const { return std::nullopt; }
  // Its own passes, which run after those that are the same for every rail.
  virtual std::vector<audit::Pass> AuditPasses() const { return {}; }
};

// A rail on which each call brings a payment of its own.
class DirectRail : public Rail {
 public:
  struct Traits {
    // Its offer, and the `method` of its payments.
    Charge charge;
    // Where its payers' money lives, such as a chain: the `rail` of its payments and refunds.
    std::string name;
    // Its payments cannot wait for their jobs.
    bool captures_first = false;
    // The smallest amount that it can pay back. Zero if it pays nothing back.
    int64_t refund_unit = 0;
    // For how long after a payment has arrived it may still be undone.
    absl::Duration reversible_for;
    // One of its AuditPasses looks for the payments that name a transaction and a block.
    bool audits_by_transaction = false;
    // It tells a directory what was bought, so its claims need a `listing`.
    bool lists_purchases = false;
  };
  enum class Finality { kStands, kBeingCollectedAgain, kUndone };

  explicit DirectRail(Traits traits) : traits_(std::move(traits)) {}
  const Traits& traits() const { return traits_; }

  // Checks only who signed, since the payment may be a repeat of one that was settled long ago.
  virtual Task<Answer<Claim>> Verify(const std::string& credential) = 0;
  // For a claim that names nobody: the payer that its request's idempotency key shows, if any.
  virtual void Attribute(Claim& /*claim*/, std::string_view /*idempotency_key*/) const {}
  // Checks all the rest, for a claim that is new or was released.
  virtual Task<Funds> Inspect(const Claim& claim, const Bill& bill) = 0;

  // Says that a payment has been queued. The rail settles it, and tells Settlements its fate.
  virtual void Wake() = 0;
  // What has become of a payment that arrived in `block`, within `reversible_for`.
  virtual absl::StatusOr<Finality> Recheck(const Payment& /*paid*/, int64_t /*block*/) {
    return Finality::kStands;
  }

  // Gives a refund its credential, if this rail needs one, and sends nothing. `outstanding` is the
  // sum of the unpaid refunds that have one. FailedPrecondition says what stands in the way.
  virtual absl::Status PrepareRefund(Refund& /*refund*/, int64_t /*outstanding*/) const {
    return absl::OkStatus();
  }
  // Says where a stored refund has arrived, or else sees that it is on its way. It is called until
  // then, perhaps by two replicas at once, and must pay once. REQUIRES: refund_unit is not zero.
  virtual absl::StatusOr<std::optional<Arrived>> PayRefund(const Refund& /*refund*/) {
    return absl::UnimplementedError("this rail pays nothing back");
  }

  // Whether money moved as the books say, though they may have been edited.
  // Unavailable: the rail did not answer, or has not come as far as the books.
  virtual absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t block) const = 0;
  virtual absl::StatusOr<bool> ShowsRefund(const Refund& /*paid*/) const { return false; }

 private:
  const Traits traits_;
};

// What the `payment` section says of rails. Each rail's Configure adds to it.
struct RailsConfig {
  ChainSettings chain;
  // One for each rail that is on.
  std::vector<std::function<std::unique_ptr<Rail>(const Backend&)>> openers;
  // Empty unless a rail takes allowances.
  AllowanceRules allowances;
};

}  // namespace tollbox::payment
