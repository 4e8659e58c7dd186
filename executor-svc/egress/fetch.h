#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>

#include "executor-svc/egress/guard.h"
#include "operations/tools/web_url.h"

namespace tollbox::executor::egress {

using Headers = std::map<std::string, std::string>;

struct FetchRules {
  Guard guard;
  Resolver resolve = Resolve;
  // The authorities that TLS trusts, in place of the usual ones.
  std::string ca_file;
  // Counted after decompression.
  size_t max_body_bytes = 1 << 20;
  int max_redirects = 5;
};

struct Fetched {
  // Where the redirects ended.
  std::string url;
  int status = 0;
  // Valid UTF-8, with names in lower case, and the values of a repeated one joined by commas.
  Headers headers;
  std::string body;
  bool truncated = false;
};

// Sends a GET and follows redirects, with each connection made by the guard. `headers` go only to
// the first origin. No proxy and no cookie is used. Blocks.
// Any HTTP status is a value. Errors are those of Connect, and as fit to show the caller.
// REQUIRES: no header holds a line break.
absl::StatusOr<Fetched> Fetch(const FetchRules& rules, operations::WebUrl url, Headers headers,
                              const Patience& patience);

}  // namespace tollbox::executor::egress
