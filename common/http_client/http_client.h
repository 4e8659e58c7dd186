#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Blocking HTTP, for addresses that the operator chose. It follows no redirect, and each thread
// keeps its connections open.
namespace tollbox::http_client {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method = "GET";
  std::string url;
  Headers headers;
  std::string body;
  absl::Duration timeout = absl::Seconds(10);
  size_t max_response_bytes = 32 << 20;
};

struct Response {
  // The first such header's value, or nothing. `name` is lower case.
  std::string_view Header(std::string_view name) const;

  int status = 0;
  Headers headers;
  std::string body;
};

// Any HTTP status is a Response. An error never quotes the URL, which may hold a secret.
absl::StatusOr<Response> Send(const Request& request);

}  // namespace tollbox::http_client
