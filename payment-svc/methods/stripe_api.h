#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/http_client/http_client.h"
#include "libs/json/value.h"
#include "payment-svc/settings.h"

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

// The id of the newest refund of an intent, once all of its `cents` have gone back.
absl::StatusOr<std::optional<std::string>> FindRefund(const StripeSettings& settings,
                                                      std::string_view intent, int64_t cents);
// Asks that whatever is left of an intent go back, so a repeat cannot pay twice.
absl::Status OrderRefund(const StripeSettings& settings, std::string_view intent);

}  // namespace tollbox::payment::stripe_api
