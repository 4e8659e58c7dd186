#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "payment-svc/chain/token.h"
#include "payment-svc/records/payment.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// A transfer that the books say was made, and where to find it.
struct Transfer {
  std::string from;
  std::string to;
  int64_t amount = 0;
  std::string transaction;
  int64_t block = 0;
};

// Asks each rail whether money moved as the books say. Calls block, and are thread-safe.
// Unavailable: the rail did not answer, or has not come as far as the books.
class Witnesses {
 public:
  explicit Witnesses(const Settings& settings);

  // False for an earlier local chain, and for a rail that is no longer configured.
  bool Covers(const std::string& rail) const;

  // REQUIRES, for all that follows: the rail is covered.
  // `last` keeps a receipt between calls, for payments that share their transaction.
  absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t block,
                                    Receipt* last = nullptr) const;
  // `credential` is the authorization that must have made the transfer.
  absl::StatusOr<bool> ShowsAuthorized(const Transfer& transfer, const std::string& credential,
                                       int64_t checked_block, Receipt* last = nullptr) const;
  // `call_data` is what we sent, and names the payee of that day.
  absl::StatusOr<bool> ShowsRedemption(Transfer transfer, const std::string& call_data) const;
  // `intent` is the id of the card's payment.
  absl::StatusOr<bool> ShowsCardRefund(const std::string& intent, int64_t amount) const;

  const Node& node() const { return *node_; }

 private:
  absl::StatusOr<bool> ShowsOnTempo(const Transfer& transfer, const Payment& paid) const;
  absl::StatusOr<bool> ShowsOnStripe(const Payment& paid) const;

  const Settings& settings_;
  std::optional<Node> node_;
  std::optional<Node> tempo_node_;
};

}  // namespace tollbox::payment
