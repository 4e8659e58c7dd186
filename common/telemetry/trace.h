#pragma once

#include <string>
#include <string_view>

// W3C Trace Context. We record no spans, so a `traceparent` goes on as it came.
namespace tollbox::telemetry {

// The header's value as version 00, or nothing if it is malformed.
std::string CleanTraceparent(std::string_view value);

// These take a clean value, or an empty one.
std::string_view TraceId(std::string_view traceparent);
bool IsSampled(std::string_view traceparent);

}  // namespace tollbox::telemetry
