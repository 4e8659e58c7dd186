#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/http_client/http_client.h"
#include "libs/json/value.h"
#include "payment-svc/rails/stripe/charge.h"

namespace tollbox::payment {

struct StripeReply {
  // Whose doing it is that Stripe refused a request outright.
  enum class Blame {
    // It did not, or cannot be said to have done nothing.
    kNone,
    kCard,
    kToken,
    // Our key, our account or our request, which no buyer has a say in.
    kUs,
    kUnknown,
  };

  Blame Blamed() const;
  // OK only for a 200. PermissionDenied if we are to blame, and otherwise Unavailable.
  absl::Status Check() const;

  int status = 0;
  json::Value body;
  // It is what Stripe remembers of an earlier request with the same idempotency key.
  bool replayed = false;
};

// The calls that we make to Stripe. They block, and are thread-safe.
class StripeApi {
 public:
  // What has gone back of an intent, and what is on its way back.
  struct Refunds {
    int64_t paid_cents = 0;
    int64_t pending_cents = 0;
    // The id of the newest that was paid.
    std::string newest;
  };
  // A part of a list, newest first.
  struct Listed {
    json::Array items;
    // The `after` of the next part. Empty if this is the last.
    std::string next;
  };

  StripeApi(std::string url, std::string secret_key)
      : url_(std::move(url)), secret_key_(std::move(secret_key)) {}

  // For a day, Stripe answers a repeat of it as it did the first.
  http_client::Request ChargeRequest(const CardToken& card, std::string_view payment_id) const;
  absl::StatusOr<StripeReply> Charge(const CardToken& card, std::string_view payment_id) const;
  // For these two, the status is 404 if `intent` names none.
  absl::StatusOr<StripeReply> GetIntent(std::string_view intent) const;
  absl::StatusOr<StripeReply> CancelIntent(std::string_view intent) const;

  absl::StatusOr<Refunds> FindRefunds(std::string_view intent) const;
  // A repeat within a day pays nothing. After that, FindRefunds shows the first.
  absl::Status OrderRefund(std::string_view intent, int64_t cents) const;

  // Each has its `latest_charge` in full.
  absl::StatusOr<Listed> ListIntents(absl::Time since, std::string_view after) const;
  absl::StatusOr<Listed> ListDisputes(absl::Time since, std::string_view after) const;

 private:
  http_client::Request Get(std::string_view path) const;
  http_client::Request Post(std::string_view path, std::string form,
                            std::optional<std::string> idempotency_key) const;
  absl::StatusOr<Listed> List(std::string_view path_and_query, std::string_view after) const;

  const std::string url_;
  const std::string secret_key_;
};

}  // namespace tollbox::payment
