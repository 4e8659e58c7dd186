#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "common/http_client/http_client.h"
#include "libs/json/value.h"

namespace tollbox::payment {

struct StripeSettings {
  std::string url;
  std::string secret_key;
  std::string network_id;
};

}  // namespace tollbox::payment

// Stripe's HTTP API. Calls block, and are thread-safe.
namespace tollbox::payment::stripe_api {

struct Reply {
  // Unavailable, unless the status is 200.
  absl::Status Check() const;

  int status = 0;
  json::Value body;
};

// Stripe answers a repeat of it as it did the first, for a day.
http_client::Request Post(const StripeSettings& settings, std::string_view path,
                          std::string idempotency_key, std::string form);
absl::StatusOr<Reply> Ask(const http_client::Request& request);

// Its status is 404 if `intent` names none.
absl::StatusOr<Reply> GetIntent(const StripeSettings& settings, std::string_view intent);

// What has gone back of an intent, and what is on its way back.
struct Refunds {
  int64_t paid_cents = 0;
  int64_t pending_cents = 0;
  // The id of the newest that was paid.
  std::string newest;
};
absl::StatusOr<Refunds> FindRefunds(const StripeSettings& settings, std::string_view intent);
// A repeat within a day pays nothing. After that, FindRefunds shows the first.
absl::Status OrderRefund(const StripeSettings& settings, std::string_view intent, int64_t cents);

}  // namespace tollbox::payment::stripe_api
