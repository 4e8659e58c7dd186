#include "executor-svc/egress/proxy_request.h"

#include <absl/status/status_macros.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "executor-svc/egress/allow_list.h"

namespace tollbox::executor::egress {
namespace {

bool IsForServer(std::string_view header) {
  return std::ranges::none_of(
      std::array{"host:", "connection:", "keep-alive:", "proxy-"},
      [&](const char* start) { return absl::StartsWithIgnoreCase(header, start); });
}

}  // namespace

absl::StatusOr<ProxyRequest> ProxyRequest::Parse(std::string_view head) {
  const std::vector<std::string_view> lines = absl::StrSplit(head, "\r\n");
  const std::vector<std::string_view> words = absl::StrSplit(lines.front(), ' ');
  if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) {
    return absl::InvalidArgumentError("The proxy speaks only HTTP/1.");
  }
  const std::string_view method = words[0];
  std::string_view target = words[1];

  ProxyRequest request;
  if (method == "FORWARD") {
    ABSL_ASSIGN_OR_RETURN(request.destination,
                          ParseAuthority(absl::StrCat("127.0.0.1:", target), 0));
    return request;
  }
  if (method == "CONNECT") {
    ABSL_ASSIGN_OR_RETURN(request.destination, ParseAuthority(target, 0));
    request.to_client = "HTTP/1.1 200 Connection established\r\n\r\n";
    return request;
  }
  if (!absl::ConsumePrefix(&target, "http://")) {
    return absl::InvalidArgumentError("The proxy needs CONNECT, or a whole http:// URL.");
  }
  const std::string_view authority = target.substr(0, target.find_first_of("/?"));
  const std::string_view path = target.substr(authority.size());
  ABSL_ASSIGN_OR_RETURN(request.destination, ParseAuthority(authority, 80));
  // The connection is not kept, since the client's next request may be for another host.
  request.to_server = absl::StrCat(method, path.starts_with('/') ? " " : " /", path, " ", words[2],
                                   "\r\nHost: ", authority, "\r\nConnection: close\r\n");
  for (const std::string_view header : lines | std::views::drop(1)) {
    if (IsForServer(header)) absl::StrAppend(&request.to_server, header, "\r\n");
  }
  request.to_server += "\r\n";
  return request;
}

}  // namespace tollbox::executor::egress
