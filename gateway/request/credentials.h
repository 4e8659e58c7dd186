#pragma once

#include <google/protobuf/repeated_ptr_field.h>

#include <optional>
#include <string>
#include <string_view>

#include "gateway/request/request.h"
#include "operations/problem.h"

namespace tollbox::gateway {

// From X-API-Key, or else from Authorization: Bearer.
std::optional<std::string_view> FindApiKey(const Headers& headers);

// The headers that payment-svc may see: all but API keys and cookies.
google::protobuf::RepeatedPtrField<job::v1::Header> PaymentHeaders(const Headers& headers);

// Empty if there is none. It may be bare or in quotes.
Answer<std::string> ReadIdempotencyKey(std::string_view value);

// The label in a request's `agentId`.
Answer<std::string> ReadAgentId(const json::Value& value);

// The client's own X-Request-Id if it is safe to log and to echo, and otherwise a new one.
std::string ChooseRequestId(const Headers& headers);

}  // namespace tollbox::gateway
