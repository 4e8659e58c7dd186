#include "payment-svc/chain/endpoints.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <random>

#include "common/http_client/http_client.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::payment {
namespace {

using absl::StatusCode;
using json::Value;

constexpr absl::Duration kFirstPause = absl::Milliseconds(25);
constexpr absl::Duration kLongestPause = absl::Seconds(1);
// A node that is down should cost a caller little time. One that is busy is worth waiting for.
constexpr int kRoundsWhileDown = 6;
constexpr size_t kLargestReply = 4 << 20;
constexpr StatusCode kBusy = StatusCode::kResourceExhausted;

bool Mentions(std::string_view message, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return absl::StrContainsIgnoreCase(message, phrase);
  });
}

// Providers agree on few codes, so their words count too.
StatusCode KindOf(const Value& error) {
  const std::string_view message = error["message"].Text();
  const int64_t code = error["code"].AsInteger().value_or(0);
  if (code == 3 || Mentions(message, {"revert"})) return StatusCode::kAborted;
  const bool throttled = code == 429 || Mentions(message, {"rate limit", "rate exceeded",
                                                           "request limit", "too many requests"});
  const bool behind = Mentions(message, {"header not found", "block not found", "unknown block",
                                         "beyond current head", "BlockOutOfRange"});
  if (throttled || behind) return kBusy;
  const bool broken = Mentions(message, {"internal error", "timed out", "timeout", "try again"});
  return broken ? StatusCode::kUnavailable : StatusCode::kFailedPrecondition;
}

absl::StatusOr<Value> Interpret(std::string_view method, const http_client::Response& response) {
  if (response.status == 429) return absl::Status(kBusy, "the node answers HTTP 429");
  const Value reply = json::Parse(response.body).value_or(Value());
  if (const Value& error = reply["error"]; !error.IsNull()) {
    return absl::Status(KindOf(error),
                        absl::StrCat("the node says ", text::Quote(error["message"].Text())));
  }
  if (response.status != 200) {
    return absl::UnavailableError(absl::StrCat("the node answers HTTP ", response.status));
  }
  if (!reply.AsObject()) return absl::UnavailableError("the node's reply is not JSON-RPC");
  if (method == "eth_getBlockByNumber" && reply["result"].IsNull()) {
    return absl::Status(kBusy, "the node lacks that block");
  }
  return reply["result"];
}

// So that callers who were throttled together do not return together.
absl::Duration Jittered(absl::Duration pause) {
  thread_local std::minstd_rand random(std::random_device{}());
  return pause * std::uniform_real_distribution(0.5, 1.5)(random);
}

}  // namespace

absl::StatusOr<Value> Endpoints::Call(std::string_view method,
                                      const json::Array& parameters) const {
  const absl::Time deadline = absl::Now() + 2 * timeout_;
  absl::Duration pause = kFirstPause;
  for (int rounds_down = 0;; pause = std::min(2 * pause, kLongestPause)) {
    absl::StatusOr<Value> result = TryEach(method, parameters);
    const StatusCode code = result.status().code();
    if (code != StatusCode::kUnavailable && code != kBusy) return result;
    if (code != kBusy) ++rounds_down;
    if (rounds_down == kRoundsWhileDown || absl::Now() + pause >= deadline) {
      return absl::UnavailableError(result.status().message());
    }
    absl::SleepFor(Jittered(pause));
  }
}

// A refusal goes on to the next URL too: it may be that provider's own, such as a spent quota.
absl::StatusOr<Value> Endpoints::TryEach(std::string_view method,
                                         const json::Array& parameters) const {
  absl::Status failure = absl::UnavailableError("there is no node");
  const size_t first = preferred_;
  for (size_t tried = 0; tried < urls_.size(); ++tried) {
    const size_t index = (first + tried) % urls_.size();
    absl::StatusOr<Value> result = Post(index, method, parameters);
    if (result.ok() || absl::IsAborted(result.status())) {
      if (index != first) preferred_ = index;
      return result;
    }
    if (absl::IsUnavailable(failure)) failure = result.status();
  }
  return failure;
}

std::vector<Value> Endpoints::Poll(std::string_view method) const {
  std::vector<Value> answers;
  for (size_t index = 0; index < urls_.size(); ++index) {
    if (absl::StatusOr<Value> answer = Post(index, method, {}); answer.ok()) {
      answers.push_back(*std::move(answer));
    }
  }
  return answers;
}

absl::StatusOr<Value> Endpoints::Post(size_t index, std::string_view method,
                                      const json::Array& parameters) const {
  const absl::StatusOr<http_client::Response> response = http_client::Send(
      {.method = "POST",
       .url = urls_[index],
       .headers = {{"Content-Type", "application/json"}},
       .body = json::Write(
           json::Object{{"jsonrpc", "2.0"}, {"id", 1}, {"method", method}, {"params", parameters}}),
       .timeout = timeout_,
       .max_response_bytes = kLargestReply});
  // Like a node's own limit on logs, it is met by asking for less.
  if (absl::IsResourceExhausted(response.status())) {
    return absl::FailedPreconditionError(response.status().message());
  }
  if (!response.ok()) return absl::UnavailableError(response.status().message());
  return Interpret(method, *response);
}

}  // namespace tollbox::payment
