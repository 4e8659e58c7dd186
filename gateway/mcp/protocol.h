#pragma once

#include <array>
#include <expected>
#include <string>
#include <string_view>

#include "gateway/http/message.h"
#include "libs/json/value.h"

// MCP's Streamable HTTP transport, with no protocol session.
namespace tollbox::gateway::mcp {

// Each of its requests names the revision. The older ones agree on theirs in a handshake.
inline constexpr std::string_view kStatelessRevision = "2026-07-28";
inline constexpr std::array<std::string_view, 4> kHandshakeRevisions = {"2025-11-25", "2025-06-18",
                                                                        "2025-03-26", "2024-11-05"};
// The only one that has batches. Its clients send no header with their revision.
inline constexpr std::string_view kBatchRevision = "2025-03-26";
inline constexpr size_t kMaxBatchMessages = 16;
// Newest first.
json::Array SupportedRevisions();

// What a message may hold, apart from its longest string, which may be a file's content.
inline constexpr size_t kMaxJsonBytes = 2 << 20;
inline constexpr size_t kMaxMessageBytes = 16 << 20;

enum ErrorCode {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kHeaderMismatch = -32020,
  kUnsupportedRevision = -32022,
};

// A JSON-RPC error, and the HTTP status that carries it.
struct Fault {
  int status = 400;
  int code = kInvalidRequest;
  std::string message;
  json::Value data = {};
};

struct Message {
  // Null for a notification or a response, which get no answer.
  json::Value id;
  std::string method;
  json::Value params;
  // It is of kStatelessRevision.
  bool stateless = false;
  // If the body is a batch, its members, and nothing else is set.
  json::Array batch;
};

// Fills in as much of `message` as can be read, so that a fault can be answered under its id.
std::expected<void, Fault> ReadMessage(const Headers& headers, std::string_view body,
                                       Message& message);

// The same for a member of a batch.
std::expected<void, Fault> ReadParsed(const Headers& headers, const json::Value& value,
                                      Message& message);

json::Value ServerInfo();
// Adds what the message's revision wants in every result.
http::Response Respond(const Message& message, json::Value result);
http::Response Respond(const Message& message, const Fault& fault);

}  // namespace tollbox::gateway::mcp
