#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// A request to hold a job.
struct Order {
  bool IsFree() const { return claim.method == kFreeMethod && !Draws(); }
  bool Draws() const { return !claim.account_id.empty(); }
  bool BringsPayment() const { return !IsFree() && !Draws(); }
  // Nothing can tie it to another order.
  bool StandsAlone() const { return IsFree() && idempotency_key.empty(); }
  // A key that its caller chose names one job. With none, an order may be a stock client's retry.
  bool HasOwnKey() const { return !idempotency_key.empty() && !key_is_from_offer; }

  // To draw on an account, it needs only its account_id and amount.
  Claim claim;
  std::string operation;
  std::string request_digest;
  std::string idempotency_key;
  bool key_is_from_offer = false;
  // A digest of something that came with its payment and never reaches a rail.
  std::string sender_proof;
  absl::Time arrived;
  // Its reply holds a secret, so a payment that the world has seen replays it only with a long key.
  bool is_private = false;
  // Set if it buys credit: the account to top up, or empty for a new one.
  std::optional<std::string> credit_for;
};

// An order that has its job, as the stores write it.
struct PlacedOrder : Order {
  std::string job_id;
  // Released for a spare payment, which only showed who was asking.
  State state = State::kHeld;
  // A block at which its payment was seen to be unspent.
  int64_t checked_block = 0;
};

}  // namespace tollbox::payment
