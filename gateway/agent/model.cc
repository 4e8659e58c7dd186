#include "gateway/agent/model.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "common/async/latch.h"
#include "common/http_client/http_client.h"
#include "common/telemetry/log.h"
#include "libs/json/json.h"

namespace tollbox::gateway::agent {
namespace {

constexpr size_t kMaxQueued = 256;
constexpr size_t kMaxAnswerBytes = 1 << 20;
constexpr int64_t kBytesPerToken = 4;
constexpr int kTries = 3;
constexpr absl::Duration kPause = absl::Milliseconds(500);

}  // namespace

Model::Model(const Settings& settings)
    : settings_(settings), requests_(settings.url.empty() ? 1 : settings.concurrency, kMaxQueued) {}

Task<absl::StatusOr<Completion>> Model::Complete(json::Array messages, json::Array tools,
                                                 int64_t max_tokens, absl::Time deadline) {
  const std::string body = json::Write(json::Object{{"model", settings_.model},
                                                    {"messages", std::move(messages)},
                                                    {"tools", std::move(tools)},
                                                    {"max_completion_tokens", max_tokens}});
  for (int tries = 1;; ++tries) {
    auto message = co_await requests_.Run([&] { return Post(body, deadline); });
    if (message.ok()) co_return message;
    log::Warning("the model did not answer", {{"cause", message.status()}});
    if (!absl::IsUnavailable(message.status()) || tries == kTries) co_return message;
    co_await Sleep(tries * tries * kPause);
  }
}

absl::StatusOr<Completion> Model::Post(const std::string& body, absl::Time deadline) const {
  http_client::Request request{.method = "POST",
                               .url = settings_.url,
                               .headers = {{"Content-Type", "application/json"}},
                               .body = body,
                               .timeout = deadline - absl::Now(),
                               .max_response_bytes = kMaxAnswerBytes};
  if (request.timeout < absl::Milliseconds(1)) return absl::DeadlineExceededError("time ran out");
  if (!settings_.api_key.empty()) {
    request.headers.emplace_back("Authorization", "Bearer " + settings_.api_key);
  }
  const absl::StatusOr<http_client::Response> response = http_client::Send(request);
  if (!response.ok()) {
    return {absl::Status(response.status().code(), "its provider gave no whole answer")};
  }
  if (response->status != 200) {
    const std::string cause = absl::StrCat("its provider answered HTTP ", response->status);
    const bool passing = response->status == 429 || response->status >= 500;
    return passing ? absl::UnavailableError(cause) : absl::FailedPreconditionError(cause);
  }
  const json::Value answer = json::Parse(response->body).value_or(nullptr);
  const json::Array* choices = answer["choices"].AsArray();
  if (choices == nullptr || choices->empty() || !choices->front()["message"].AsObject()) {
    return absl::UnavailableError("its provider's answer is no chat completion");
  }
  const int64_t counted = answer["usage"]["total_tokens"].AsInteger().value_or(0);
  const int64_t estimated = (std::ssize(body) + std::ssize(response->body)) / kBytesPerToken;
  return Completion{.message = choices->front()["message"],
                    .finish_reason = std::string(choices->front()["finish_reason"].Text()),
                    .tokens = counted > 0 ? counted : estimated};
}

}  // namespace tollbox::gateway::agent
