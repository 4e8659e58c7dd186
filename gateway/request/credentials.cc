#include "gateway/request/credentials.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "libs/crypto/crypto.h"

namespace tollbox::gateway {
namespace {

constexpr size_t kMaxLabelBytes = 255;

std::optional<std::string_view> BearerToken(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return std::nullopt;
  return absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
}

}  // namespace

std::optional<std::string_view> FindApiKey(const Headers& headers) {
  if (const std::string_view key = FindHeader(headers, "x-api-key"); !key.empty()) return key;
  return BearerToken(FindHeader(headers, "authorization"));
}

google::protobuf::RepeatedPtrField<job::v1::Header> PaymentHeaders(const Headers& headers) {
  google::protobuf::RepeatedPtrField<job::v1::Header> passed;
  for (const auto& [name, value] : headers) {
    if (name == "x-api-key" || name == "cookie") continue;
    if (name == "authorization" && BearerToken(value)) continue;
    job::v1::Header& header = *passed.Add();
    header.set_name(name);
    header.set_value(value);
  }
  return passed;
}

Answer<std::string> ReadIdempotencyKey(std::string_view value) {
  if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"')) {
    value = value.substr(1, value.size() - 2);
  }
  if (value.size() > kMaxLabelBytes || !std::ranges::all_of(value, absl::ascii_isprint)) {
    return Refuse(
        ProblemKind::kInvalid, "invalid_request",
        "Idempotency-Key must be at most 255 printable ASCII characters, such as a UUID.");
  }
  return std::string(value);
}

Answer<std::string> ReadAgentId(const json::Value& value) {
  const std::string_view label = value.AsNumber() ? value.AsNumber()->literal : value.Text();
  const bool is_label = value.IsNull() || value.AsNumber() || value.AsString();
  if (!is_label || label.size() > kMaxLabelBytes ||
      std::ranges::any_of(label, absl::ascii_iscntrl)) {
    return Refuse(ProblemKind::kInvalid, "invalid_request",
                  "agentId must be text of at most 255 bytes, with no control characters.");
  }
  return std::string(label);
}

std::string ChooseRequestId(const Headers& headers) {
  const std::string_view own = FindHeader(headers, "x-request-id");
  const bool safe = own.size() >= 8 && own.size() <= 64 && std::ranges::all_of(own, [](char c) {
                      return absl::ascii_isalnum(c) || c == '-' || c == '_';
                    });
  return safe ? std::string(own) : crypto::RandomUuid();
}

}  // namespace tollbox::gateway
