#pragma once

#include <absl/time/time.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "common/postgres/transaction.h"
#include "operations/problem.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::payment {

using Clock = std::function<absl::Time()>;

//   released <-> held -> queued -> sent -> paid
//                          ^  \     |
//                          |   v    v
//                          +- declined -> paid or failed
//
// A draw on an account, and a free job, go from held straight to paid.
enum class State {
  kHeld,      // Set aside for an attempt. Nothing has moved.
  kReleased,  // Unspent. It can be held again, for the same job only.
  kQueued,    // Its capture has begun, and will be finished.
  kSent,      // On its way.
  kDeclined,  // It did not go through, but it still could, so we watch it.
  kPaid,
  kFailed,  // It never can go through.
};

std::string_view NameOf(State state);

// The method of a job that costs nothing.
inline constexpr std::string_view kFreeMethod = "free";
// With an account's id, the payer of a draw on it.
inline constexpr std::string_view kAccountPayerPrefix = "account:";

// A payment whose signature is good, before anyone has asked whether its money is.
struct Claim {
  // The same for the same money, in whatever envelope it comes. Empty for a free job.
  std::string id;
  std::string payer;
  std::string method;
  std::string rail;
  job::v1::Payment terms;
  // What the method needs to move the money. Never logged.
  std::string credential;
  absl::Time expires = absl::InfiniteFuture();
  // The account that it draws on, if any.
  std::string account_id;
  // A contract vouched for its signature. This is not stored.
  bool by_smart_wallet = false;
  // Settling does not publish it, so only its sender can repeat it. This is not stored.
  bool is_secret = false;
  // The key that signed for the payer, if the payer gave it only some powers. This is not stored.
  std::string delegate;
  // What a directory is told of the purchase, as JSON, if anything. FromRow does not read it.
  std::string listing;
};

// What its rail says of a claim. A 402 here has the reason as its code, and no offers yet.
struct Funds {
  // It is not a fresh payment to us of the right amount, so it does not even prove who is asking.
  std::optional<Problem> unusable;
  // It is, but it could not be settled just now.
  std::optional<Problem> unpayable;
  // The payer's balance at that block.
  int64_t balance = 0;
  int64_t block = 0;
};

// What became of a payment, by its rail's own evidence.
struct Arrived {
  std::string reference;
  int64_t block = 0;
};
struct Refused {
  std::string reason;
  bool payers_fault = false;
  // It can never go through.
  bool final = false;
};
struct Undecided {};
using Fate = std::variant<Undecided, Arrived, Refused>;

// A row of `payments`, or of the view `charges`, which shows draws in the same form.
struct Payment {
  static Payment Free(std::string job_id, State state) {
    return {
        .claim = {.method = std::string(kFreeMethod)}, .job_id = std::move(job_id), .state = state};
  }
  static Payment FromRow(const postgres::Row& row);
  static std::optional<Payment> Find(postgres::Transaction& sql, const std::string& id);

  bool CaptureBegan() const { return state >= State::kQueued && state != State::kFailed; }

  Claim claim;
  std::string job_id;
  // What it first came with, as in Order.
  std::string idempotency_key;
  std::string sender_proof;
  State state = State::kHeld;
  int64_t checked_block = 0;
  absl::Time captured_at;
  std::string reference;
  std::string reason;
  // A transaction of the gas key has carried it, now or before.
  bool was_sent = false;
  // TakeDue has just taken it off the queue, so its rail has not yet been asked for the money.
  bool first_try = false;
};

// A row of `refunds`, with two facts about its payment.
struct Refund {
  // REQUIRES: the row also has the payment's `price` and `paid_in`.
  static Refund FromRow(const postgres::Row& row);
  static std::optional<Refund> Find(postgres::Transaction& sql, const std::string& job_id);

  // It went back on a balance of credit, or off an allowance's debt, so no rail carries it.
  bool IsToAccount() const { return recipient.starts_with("account:"); }

  std::string job_id;
  std::string payment_id;
  int64_t amount = 0;
  std::string recipient;
  std::string rail;
  // The operator asked for it.
  bool ordered = false;
  // What its rail needs to pay it once only, such as the gas wallet's authorization.
  std::string credential;
  int64_t checked_block = 0;
  // Why it could not be paid when it was last tried.
  std::string obstacle;
  std::string reference;
  int64_t paid_block = 0;
  std::string proof_hash;
  absl::Time created_at;

  int64_t price = 0;
  // The payment's reference. Empty for a debt that is not redeemed.
  std::string paid_in;
};

}  // namespace tollbox::payment
