#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "libs/json/json.h"
#include "libs/text/text.h"
#include "operations/tools/tool.h"
#include "operations/tools/tools.h"
#include "operations/tools/web_url.h"

namespace tollbox::operations {
namespace {

constexpr size_t kMaxHeaderBytes = 16 << 10;
// These would change where a request goes, or where it ends.
constexpr std::string_view kReservedHeaders[] = {"host", "content-length", "transfer-encoding",
                                                 "te",   "upgrade",        "expect"};

absl::StatusOr<WebUrl> ReadUrl(const json::Value& arguments) {
  absl::StatusOr<WebUrl> url = WebUrl::Parse(arguments["url"].Text());
  return url.ok() ? url : Invalid("url ", url.status().message());
}

absl::Status CheckHeader(std::string_view name, std::string_view value) {
  const auto in_token = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("!#$%&'*+-.^_`|~").contains(c);
  };
  if (name.empty() || !std::ranges::all_of(name, in_token)) {
    return Invalid("headers must have names such as Accept, unlike ", text::Quote(name), ".");
  }
  if (std::ranges::contains(kReservedHeaders, absl::AsciiStrToLower(name))) {
    return Invalid("headers must not set ", name, ". Leave it out.");
  }
  if (std::ranges::any_of(value, [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; })) {
    return Invalid("headers.", text::Quote(name), " must hold no line break or control character.");
  }
  return absl::OkStatus();
}

// Gives them with every value as text.
absl::StatusOr<json::Object> ReadHeaders(const json::Value& given) {
  json::Object headers;
  if (given.IsNull()) return headers;
  size_t bytes = 0;
  for (const auto& [name, value] : *given.AsObject()) {
    if (value.IsNull()) continue;
    std::string text = value.AsString() ? *value.AsString() : json::Write(value);
    ABSL_RETURN_IF_ERROR(CheckHeader(name, text));
    bytes += name.size() + text.size();
    headers.emplace_back(name, std::move(text));
  }
  if (bytes > kMaxHeaderBytes) return Invalid("headers must fit in ", kMaxHeaderBytes, " bytes.");
  return headers;
}

absl::StatusOr<job::v1::Job> PlanGet(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(const WebUrl url, ReadUrl(call.arguments));
  ABSL_ASSIGN_OR_RETURN(json::Object headers, ReadHeaders(call.arguments["headers"]));
  // A policy tests `url`, so that is the very text that is fetched.
  return ToolJob(json::Object{{"url", url.text},
                              {"urlAsWritten", call.arguments["url"]},
                              {"headers", std::move(headers)}},
                 call.dry_run);
}

absl::StatusOr<job::v1::Job> PlanMock(const Call& call) {
  if (!call.dry_run) {
    return Invalid(
        "url is never called by mock_api_call, so dryRun must be true or absent. "
        "For a real request, use http_get.");
  }
  ABSL_RETURN_IF_ERROR(ReadUrl(call.arguments).status());
  // The reply repeats the request, and replies are stored.
  json::Value arguments = MockApiCall().Redact(call.arguments);
  if (arguments["method"].IsNull()) arguments.Set("method", "GET");
  return ToolJob(arguments, call.dry_run);
}

}  // namespace

Operation HttpGet() {
  Operation tool = Tool("http_get",
                        "Fetches a public URL and gives {status, headers, body}. A dry run only "
                        "checks the URL; set dryRun to false to fetch it.",
                        R"({
    "type": "object",
    "required": ["url"],
    "properties": {
      "url": {"type": "string", "description": "An http:// or https:// URL."},
      "headers": {
        "type": "object",
        "additionalProperties": {"type": ["string", "number", "boolean"]},
        "description": "Request headers. They are not stored, nor sent on to another origin."
      }
    }
  })",
                        R"({"url": "https://example.com/"})");
  tool.captures_first = true;
  tool.secret_arguments = {"headers"};
  tool.plan = PlanGet;
  return tool;
}

Operation MockApiCall() {
  Operation tool = Tool("mock_api_call",
                        "Simulates an HTTP call and gives {simulated, request, response}. Nothing "
                        "is ever sent, so it has only a dry run.",
                        R"({
    "type": "object",
    "required": ["url"],
    "properties": {
      "url": {"type": "string", "description": "An http:// or https:// URL."},
      "method": {"type": "string", "default": "GET",
                 "enum": ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]},
      "headers": {"type": "object", "description": "Request headers. Values come back redacted."},
      "body": {"description": "The request's body."},
      "response": {"description": "The body to answer with, or {status, headers, body}."}
    }
  })",
                        R"({"url": "https://api.example.com/orders", "method": "POST",
                            "response": {"status": 201, "body": {"id": 7}}})");
  tool.price_classes = {std::string(kDryRunPriceClass)};
  tool.secret_arguments = {"headers"};
  tool.plan = PlanMock;
  return tool;
}

}  // namespace tollbox::operations
