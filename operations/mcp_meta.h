#pragma once

#include <string_view>

namespace tollbox::operations {

// MCP carries offers, payments and receipts in a message's `_meta`, where HTTP has headers. Between
// the gateway and payment-svc that object travels as JSON, both ways, in a header of this name,
// which no client can send.
inline constexpr std::string_view kMcpMetaHeader = ":meta";

}  // namespace tollbox::operations
