#include "cli/client/gateway.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

using Response = absl::StatusOr<http_client::Response>;

// A job may queue, run and settle within one request.
constexpr absl::Duration kReplyTime = absl::Minutes(3);
// A quiet stream of events still has a heartbeat, every 15 seconds.
constexpr absl::Duration kStreamSilence = absl::Minutes(1);

http_client::Request ToHttp(const Gateway& gateway, const Request& request) {
  http_client::Request http = {.method = request.method,
                               .url = gateway.url + request.route,
                               .headers = request.headers,
                               .body = request.body,
                               .timeout = kReplyTime + request.run_time,
                               .source = request.source,
                               .sink = request.sink,
                               .cancelled = request.cancelled};
  if (request.source || request.sink) {
    http.timeout = absl::InfiniteDuration();
    http.idle_timeout = kStreamSilence;
  }
  if (!request.body.empty()) http.headers.emplace_back("Content-Type", "application/json");
  if (!gateway.api_key.empty()) http.headers.emplace_back("X-API-Key", gateway.api_key);
  if (!request.idempotency_key.empty()) {
    http.headers.emplace_back("Idempotency-Key", request.idempotency_key);
  }
  return http;
}

Reply ToReply(const http_client::Response& response) {
  return {.status = response.status,
          .body = response.body,
          .json = json::Parse(response.body, kMaxReplyDepth).value_or(nullptr)};
}

bool IsTransient(const Response& response) {
  // A proxy in front of the gateway reports a lost reply as 502 or 504.
  if (response.ok()) return response->status >= 502 && response->status <= 504;
  return absl::IsUnavailable(response.status()) || absl::IsDeadlineExceeded(response.status());
}

absl::Duration RetryAfter(const Response& response) {
  int seconds = 0;
  if (!response.ok() || !absl::SimpleAtoi(response->Header("retry-after"), &seconds)) seconds = 1;
  return absl::Seconds(std::max(seconds, 1));
}

// `reached`: the gateway has answered before. Until then, silence most likely means a wrong URL.
Response SendPatiently(const Gateway& gateway, const http_client::Request& request, bool reached) {
  Response response = gateway.transport(request);
  const absl::Time deadline = gateway.now() + gateway.patience;
  while (IsTransient(response) && (reached || response.ok()) && gateway.now() < deadline) {
    reached = true;
    gateway.on_retry(response.ok() ? ToReply(*response).Problem() : response.status().message());
    gateway.sleep(std::min(RetryAfter(response), deadline - gateway.now()));
    response = gateway.transport(request);
  }
  if (response.ok() || !IsTransient(response)) return response;
  return absl::UnavailableError(
      absl::StrCat("no reply from the gateway: ", response.status().message()));
}

}  // namespace

std::string Reply::Problem() const {
  if (json["code"].IsNull()) return absl::StrCat("HTTP ", status, ": ", text::Quote(body));
  return absl::StrCat(status, " ", json["code"].Text(), ": ", json["detail"].Text());
}

absl::StatusOr<Reply> Gateway::Send(const Request& request) const {
  http_client::Request http = ToHttp(*this, request);
  ABSL_ASSIGN_OR_RETURN(const auto first, SendPatiently(*this, http, /*reached=*/false));
  if (first.status != 402 || !wallet) return ToReply(first);

  ABSL_ASSIGN_OR_RETURN(Payment payment,
                        SignPayment(first.Header("payment-required"), *wallet, cap, now()));
  http.headers.emplace_back("PAYMENT-SIGNATURE", payment.header);
  ABSL_ASSIGN_OR_RETURN(const auto paid, SendPatiently(*this, http, /*reached=*/true));
  Reply reply = ToReply(paid);
  reply.payment = std::move(payment);
  return reply;
}

}  // namespace tollbox::cli
