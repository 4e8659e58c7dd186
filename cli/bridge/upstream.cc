#include "cli/bridge/upstream.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "cli/client/x402.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"

namespace tollbox::cli {
namespace {

using json::Object;
using json::Value;

constexpr std::string_view kIdempotencyKey = "tollbox/idempotency-key";

bool WorksInSession(std::string_view tool) {
  return tool.starts_with("sandbox_") && tool != "sandbox_start" && tool != "sandbox_run";
}

// Sets a member of the request's params._meta, or of its params.arguments.
void SetIn(Value& request, std::string_view part, std::string_view name, Value value) {
  Value params = request["params"];
  Value members = params[part];
  if (!members.IsNull() && !members.AsObject()) return;
  members.Set(name, std::move(value));
  params.Set(part, std::move(members));
  request.Set("params", std::move(params));
}

std::string ForHeader(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isgraph)) return std::string(text);
  return absl::StrCat("=?base64?", absl::Base64Escape(text), "?=");
}

// Over HTTP, the stateless revision repeats a part of each message in headers.
http_client::Headers HeadersFor(const Value& request) {
  const Value& params = request["params"];
  const Value& revision = params["_meta"]["io.modelcontextprotocol/protocolVersion"];
  if (revision.IsNull()) return {};
  http_client::Headers headers = {{"MCP-Protocol-Version", ForHeader(revision.Text())},
                                  {"Mcp-Method", ForHeader(request["method"].Text())}};
  if (params["name"].AsString()) headers.emplace_back("Mcp-Name", ForHeader(params["name"].Text()));
  return headers;
}

// As the gateway reads it.
std::string LabelIn(const Value& params) {
  const std::string label = absl::AsciiStrToLower(params["arguments"]["wallet_address"].Text());
  return label == "anon" ? "" : label;
}

const Value& AnswerIn(const Value& response) { return response["result"]["structuredContent"]; }

}  // namespace

absl::StatusOr<json::Value> Purse::Pay(const json::Value& offer, absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(const Payment payment, SignPayment(absl::Base64Escape(json::Write(offer)),
                                                           wallet_, caps_.each, now));
  const absl::MutexLock lock(mutex_);
  if (payment.amount > caps_.total - signed_for_) {
    return absl::FailedPreconditionError(
        absl::StrCat("the price is $", evm::FormatDollars(payment.amount), ", and $",
                     evm::FormatDollars(caps_.total - signed_for_), " is left of the budget of $",
                     evm::FormatDollars(caps_.total), ", so nothing was paid; --budget raises it"));
  }
  signed_for_ += payment.amount;
  std::string text;
  absl::Base64Unescape(payment.header, &text);
  return json::Parse(text);
}

Value ToolResult(const Value& fields, bool failed) {
  const Object block = {{"type", "text"}, {"text", json::Write(fields)}};
  return Object{{"content", json::Array{block}},
                {"structuredContent", fields},
                {"isError", failed},
                {"resultType", "complete"}};
}

absl::StatusOr<Value> Upstream::Ask(Value request) {
  const bool calls = request["method"] == "tools/call" && request["params"].AsObject();
  return calls ? CallTool(std::move(request)) : Post(request);
}

absl::StatusOr<Value> Upstream::Use(std::string_view tool, Value arguments) {
  const Object params = {{"name", tool},
                         {"arguments", std::move(arguments)},
                         {"_meta", Object{{"tollbox/whole", true}}}};
  ABSL_ASSIGN_OR_RETURN(
      const Value response,
      CallTool(
          Object{{"jsonrpc", "2.0"}, {"id", 1}, {"method", "tools/call"}, {"params", params}}));
  const Value& answer = AnswerIn(response);
  if (response["result"]["isError"] == false) return answer;
  if (answer.IsNull()) return absl::AbortedError(response["error"]["message"].Text());
  return absl::AbortedError(absl::StrCat(answer["code"].Text(), ": ", answer["detail"].Text()));
}

absl::StatusOr<Value> Upstream::Post(const Value& request) const {
  Gateway gateway = gateway_;
  // A second piece of a file would be added twice. The gateway takes "true" for true.
  const Value& append = request["params"]["arguments"]["append"];
  if (!append.IsNull() && append != false) gateway.patience = absl::ZeroDuration();
  gateway.transport = [&](http_client::Request http) {
    http.headers.append_range(HeadersFor(request));
    return gateway_.transport(http);
  };
  ABSL_ASSIGN_OR_RETURN(
      const Reply reply,
      gateway.Send({.method = "POST", .route = "/mcp", .body = json::Write(request)}));
  if (reply.json["jsonrpc"].IsNull()) return absl::AbortedError(reply.Problem());
  Value response = reply.json;
  // The gateway may refuse a message before it has read the id.
  response.Set("id", request["id"]);
  return response;
}

// Only the same payment collects a job that is paid for and not finished, without a second one.
absl::StatusOr<Value> Upstream::PostPatiently(const Value& request) const {
  const absl::Time give_up = gateway_.now() + gateway_.patience;
  for (;;) {
    ABSL_ASSIGN_OR_RETURN(Value response, Post(request));
    if (AnswerIn(response)["status"] != 503 || gateway_.now() >= give_up) return response;
    gateway_.on_retry(AnswerIn(response)["detail"].Text());
    gateway_.sleep(absl::Seconds(1));
  }
}

absl::StatusOr<Value> Upstream::CallTool(Value request) {
  const Value params = request["params"];
  if (params["_meta"][kIdempotencyKey].IsNull()) {
    SetIn(request, "_meta", kIdempotencyKey, crypto::RandomUuid());
  }
  const std::string token = TokenFor(params);
  if (!token.empty()) SetIn(request, "arguments", "session_token", token);

  ABSL_ASSIGN_OR_RETURN(Value response, Post(request));
  if (purse_ && AnswerIn(response)["code"] == "payment_required") {
    ABSL_ASSIGN_OR_RETURN(Value payment, purse_->Pay(AnswerIn(response), gateway_.now()));
    SetIn(request, "_meta", "x402/payment", std::move(payment));
    ABSL_ASSIGN_OR_RETURN(response, PostPatiently(request));
  }
  Remember(params, AnswerIn(response));
  return response;
}

// It chooses as the gateway would. A session that has ended keeps its place, so that a call meant
// for it is refused and does not run in an older one.
std::string Upstream::TokenFor(const Value& params) {
  if (!params["arguments"]["session_token"].Text().empty() ||
      !WorksInSession(params["name"].Text())) {
    return "";
  }
  const std::string label = LabelIn(params);
  const absl::MutexLock lock(mutex_);
  if (label.empty()) return newest_token_;
  const auto found = tokens_.find(tokens_.contains(label) ? label : "");
  return found == tokens_.end() ? "" : found->second;
}

void Upstream::Remember(const Value& params, const Value& answer) {
  if (!gateway_.api_key.empty() || !answer["session_token"].AsString()) return;
  const absl::MutexLock lock(mutex_);
  tokens_[LabelIn(params)] = newest_token_ = answer["session_token"].Text();
}

}  // namespace tollbox::cli
