#include "gateway/mcp/protocol.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using json::Value;
using Checked = std::expected<void, Fault>;

constexpr std::string_view kRevisionKey = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view kCapabilitiesKey = "io.modelcontextprotocol/clientCapabilities";

std::unexpected<Fault> Bad(ErrorCode code, const auto&... parts) {
  return std::unexpected(Fault{.code = code, .message = absl::StrCat(parts...)});
}

std::unexpected<Fault> Unsupported(std::string_view revision) {
  std::unexpected<Fault> fault =
      Bad(kUnsupportedRevision, "This server does not speak revision ", text::Quote(revision), ".");
  fault.error().data = Object{{"supported", SupportedRevisions()}, {"requested", revision}};
  return fault;
}

// Parsed values take many times the room of their text, unless they are strings.
size_t LongestString(std::string_view body) {
  size_t longest = 0;
  for (size_t open = body.find('"'); open < body.size();) {
    size_t close = open + 1;
    while (close < body.size() && body[close] != '"') close += body[close] == '\\' ? 2 : 1;
    longest = std::max(longest, std::min(close, body.size()) - open);
    open = body.find('"', close + 1);
  }
  return longest;
}

std::string DecodeHeader(std::string_view value) {
  std::string_view encoded = value;
  std::string decoded;
  const bool wrapped = absl::ConsumePrefix(&encoded, "=?base64?") &&
                       absl::ConsumeSuffix(&encoded, "?=") &&
                       absl::Base64Unescape(encoded, &decoded);
  return wrapped ? decoded : std::string(value);
}

Checked CheckStateless(const Headers& headers, const Message& message) {
  const Value& meta = message.params["_meta"];
  if (!meta[kRevisionKey].AsString() || !meta[kCapabilitiesKey].AsObject()) {
    return Bad(kInvalidParams, "params._meta must have ", kRevisionKey, " and ", kCapabilitiesKey,
               ".");
  }
  const std::string_view revision = meta[kRevisionKey].Text();
  if (FindHeader(headers, "mcp-protocol-version") != revision) {
    return Bad(kHeaderMismatch, "The header MCP-Protocol-Version must repeat params._meta's.");
  }
  if (revision != kStatelessRevision) return Unsupported(revision);
  if (FindHeader(headers, "mcp-method") != message.method) {
    return Bad(kHeaderMismatch, "The header Mcp-Method must repeat the method.");
  }
  if (message.method == "tools/call" &&
      DecodeHeader(FindHeader(headers, "mcp-name")) != message.params["name"].Text()) {
    return Bad(kHeaderMismatch, "The header Mcp-Name must repeat params.name.");
  }
  return {};
}

Checked CheckRevision(const Headers& headers, Message& message) {
  const std::string_view header = FindHeader(headers, "mcp-protocol-version");
  const Value& named = message.params["_meta"][kRevisionKey];
  const bool by_handshake = header.empty() || std::ranges::contains(kHandshakeRevisions, header);
  message.stateless = header == kStatelessRevision || message.method == "server/discover" ||
                      (!named.IsNull() && !(by_handshake && named.Text() == header));
  if (message.id.IsNull()) return {};
  if (message.stateless) return CheckStateless(headers, message);
  // A handshake settles the revision, whatever its own header says.
  if (by_handshake || message.method == "initialize") return {};
  return Unsupported(header);
}

}  // namespace

json::Array SupportedRevisions() {
  json::Array revisions = {kStatelessRevision};
  revisions.append_range(kHandshakeRevisions);
  return revisions;
}

Checked ReadMessage(const Headers& headers, std::string_view body, Message& message) {
  if (body.size() > kMaxJsonBytes && body.size() - LongestString(body) > kMaxJsonBytes) {
    return std::unexpected(
        Fault{.status = 413,
              .message = "A message must be at most 2 MiB, apart from a file's content. Send large "
                         "data to a session, with sandbox_write_file."});
  }
  // The arguments stand two levels down, and may be as deep as a body is over REST.
  const absl::StatusOr<Value> parsed = json::Parse(body, json::kMaxDepth + 2);
  if (!parsed.ok()) return Bad(kParseError, "The body must be JSON: ", parsed.status().message());
  const json::Array* batch = parsed->AsArray();
  if (batch == nullptr) return ReadParsed(headers, *parsed, message);
  const std::string_view revision = FindHeader(headers, "mcp-protocol-version");
  if (!revision.empty() && revision != kBatchRevision) {
    return Bad(kInvalidRequest, "Only revision ", kBatchRevision,
               " has batches. Send each message alone.");
  }
  if (batch->empty() || batch->size() > kMaxBatchMessages) {
    return Bad(kInvalidRequest, "A batch must hold 1 to ", kMaxBatchMessages, " messages.");
  }
  if (!FindHeader(headers, "idempotency-key").empty()) {
    return Bad(kInvalidRequest,
               "A batch cannot share one Idempotency-Key. Give each call its own, as "
               "tollbox/idempotency-key in its _meta.");
  }
  message.batch = *batch;
  return {};
}

Checked ReadParsed(const Headers& headers, const Value& value, Message& message) {
  if (!value.AsObject()) return Bad(kInvalidRequest, "A JSON-RPC message must be an object.");
  const bool has_id = std::ranges::contains(*value.AsObject() | std::views::keys, "id");
  if (!value["method"].IsNull() && has_id) {
    if (!value["id"].AsString() && !value["id"].AsNumber()) {
      return Bad(kInvalidRequest, "id must be a string or a number.");
    }
    message.id = value["id"];
  }
  if (value["jsonrpc"].Text() != "2.0") return Bad(kInvalidRequest, R"(jsonrpc must be "2.0".)");
  const bool is_response = !value["result"].IsNull() || !value["error"].IsNull();
  if (is_response && value["method"].IsNull()) return {};
  if (!value["method"].AsString()) return Bad(kInvalidRequest, "method must be a string.");
  message.method = value["method"].Text();
  message.params = value["params"];
  if (!message.params.IsNull() && !message.params.AsObject()) {
    return Bad(kInvalidParams, "params must be an object.");
  }
  return CheckRevision(headers, message);
}

Value ServerInfo() {
  return Object{{"name", "tollbox"}, {"title", "Tollbox"}, {"version", TOLLBOX_VERSION}};
}

http::Response Respond(const Message& message, Value result) {
  if (message.stateless) {
    Value meta = result["_meta"];
    meta.Set("io.modelcontextprotocol/serverInfo", ServerInfo());
    result.Set("_meta", std::move(meta));
    result.Set("resultType", "complete");
  }
  return http::JsonResponse(
      Object{{"jsonrpc", "2.0"}, {"id", message.id}, {"result", std::move(result)}});
}

http::Response Respond(const Message& message, const Fault& fault) {
  Value error = Object{{"code", fault.code}, {"message", fault.message}};
  if (!fault.data.IsNull()) error.Set("data", fault.data);
  http::Response response = http::JsonResponse(
      Object{{"jsonrpc", "2.0"}, {"id", message.id}, {"error", std::move(error)}});
  response.status = fault.status;
  return response;
}

}  // namespace tollbox::gateway::mcp
