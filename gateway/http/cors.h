#pragma once

#include <string_view>

#include "gateway/http/router.h"

// Any page may call, pay and read every header. That is safe because no route takes a cookie: a
// call carries only the key or the payment that its script put there.
namespace tollbox::gateway::http {

// For the head of every response.
inline constexpr std::string_view kCorsHeaders =
    "Access-Control-Allow-Origin: *\r\nAccess-Control-Expose-Headers: *\r\n";

// The route that answers a browser's preflight, or null if this is not one. It allows any path, so
// that the script gets to read the real request's 404.
const Route* MatchPreflight(std::string_view method, const Request& request);

}  // namespace tollbox::gateway::http
