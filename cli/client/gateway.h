#pragma once

#include <absl/status/statusor.h>
#include <absl/time/clock.h>

#include <functional>
#include <optional>
#include <string>

#include "cli/client/x402.h"
#include "common/http_client/http_client.h"
#include "libs/evm/signature.h"
#include "libs/json/json.h"

namespace tollbox::cli {

// A reply may wrap a value that is as deep as a request can be.
inline constexpr int kMaxReplyDepth = 2 * json::kMaxDepth;

struct Request {
  std::string method = "GET";
  std::string route;
  std::string body;
  std::string idempotency_key;
  // What a long job adds to the wait for its reply.
  absl::Duration run_time = absl::ZeroDuration();
  http_client::Headers headers;
  // As in http_client::Request. With a source or a sink, it may last as long as bytes move.
  std::optional<http_client::Source> source;
  http_client::Sink sink;
  std::function<bool()> cancelled;
};

struct Reply {
  bool ok() const { return status >= 200 && status < 300; }
  // For a reply that is not ok: "403 denied: ...".
  std::string Problem() const;

  int status = 0;
  std::string body;
  // Null if the body is not JSON.
  json::Value json;
  // What was sent with the request, if the gateway asked for money.
  std::optional<Payment> payment;
};

// A client of the gateway's REST routes.
struct Gateway {
  // Signs at most one payment, after a 402. A 503 or a lost reply is retried with the same payment
  // and idempotency key, so it cannot cost twice. Any final HTTP status is a Reply.
  absl::StatusOr<Reply> Send(const Request& request) const;

  // With no final slash.
  std::string url;
  std::string api_key;
  std::optional<evm::PrivateKey> wallet;
  // The most that one request may cost, in millionths of a dollar.
  int64_t cap = 0;
  // How long to go on retrying after the first failure.
  absl::Duration patience = absl::ZeroDuration();
  std::function<void(std::string_view)> on_retry = [](std::string_view) {};

  std::function<absl::StatusOr<http_client::Response>(const http_client::Request&)> transport =
      http_client::Send;
  std::function<absl::Time()> now = absl::Now;
  std::function<void(absl::Duration)> sleep = absl::SleepFor;
};

}  // namespace tollbox::cli
