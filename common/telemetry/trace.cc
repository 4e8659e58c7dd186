#include "common/telemetry/trace.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <vector>

namespace tollbox::telemetry {
namespace {

constexpr size_t kTraceIdDigits = 32;

bool IsHex(std::string_view field, size_t digits) {
  return field.size() == digits && field.find_first_not_of("0123456789abcdef") == field.npos;
}

bool IsId(std::string_view field, size_t digits) {
  return IsHex(field, digits) && field.find_first_not_of('0') != field.npos;
}

}  // namespace

std::string CleanTraceparent(std::string_view value) {
  const std::vector<std::string_view> fields = absl::StrSplit(value, absl::MaxSplits('-', 4));
  // A later version may add fields.
  if (fields.size() < 4 || (fields.size() > 4 && fields[0] == "00")) return "";
  if (!IsHex(fields[0], 2) || fields[0] == "ff" || !IsId(fields[1], kTraceIdDigits) ||
      !IsId(fields[2], 16) || !IsHex(fields[3], 2)) {
    return "";
  }
  return absl::StrCat("00-", fields[1], "-", fields[2], "-", fields[3]);
}

std::string_view TraceId(std::string_view traceparent) {
  return traceparent.empty() ? "" : traceparent.substr(3, kTraceIdDigits);
}

bool IsSampled(std::string_view traceparent) {
  return !traceparent.empty() && std::string_view("13579bdf").contains(traceparent.back());
}

}  // namespace tollbox::telemetry
