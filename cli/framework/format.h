#pragma once

#include <google/protobuf/timestamp.pb.h>

#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::cli {

// RFC 3339, in UTC, to the second.
std::string FormatTime(const google::protobuf::Timestamp& time);

// "per_call" for BILLING_PER_CALL and the prefix "BILLING_".
std::string EnumWord(std::string_view name, std::string_view prefix);

// Lines up the columns. The first row is the heading.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

inline json::Value TextOrNull(std::string_view text) { return text.empty() ? json::Value() : text; }

}  // namespace tollbox::cli
