#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Blocking HTTP, for addresses that the operator chose. It follows no redirect, and each thread
// keeps its connections open.
namespace tollbox::http_client {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Response {
  // The first such header's value, or nothing. `name` is lower case.
  std::string_view Header(std::string_view name) const;

  int status = 0;
  Headers headers;
  std::string body;
};

// A request's body that is read as it is sent.
struct Source {
  // Fills the start of the buffer and gives the count of bytes, which is 0 at the end.
  std::function<absl::StatusOr<size_t>(std::span<char>)> read;
  // Without it, the body is sent in chunks.
  std::optional<uint64_t> bytes;
};

// Takes a response's body as it arrives. `head` has the status and the headers.
using Sink = std::function<absl::Status(const Response& head, std::string_view piece)>;

struct AwsCredentials {
  std::string region, access_key, secret_key;
};

struct Request {
  std::string method = "GET";
  std::string url;
  Headers headers;
  std::string body;
  // For the whole exchange. It may be infinite.
  absl::Duration timeout = absl::Seconds(10);
  // For a body that is kept in the Response.
  size_t max_response_bytes = 32 << 20;
  // Signs the request for S3, with Signature Version 4.
  std::optional<AwsCredentials> aws;

  // Takes the place of `body`.
  std::optional<Source> source;
  // Gets the body of a 2xx response. That of any other is kept in the Response.
  Sink sink;
  // How long no byte may move either way.
  absl::Duration idle_timeout = absl::InfiniteDuration();
  // Asked at least once a second. True ends the exchange with Cancelled.
  std::function<bool()> cancelled;
};

// Any HTTP status is a Response. An error never quotes the URL, which may hold a secret. An error
// of the source or the sink ends the exchange, and is returned. Neither of them may call Send.
absl::StatusOr<Response> Send(const Request& request);

}  // namespace tollbox::http_client
