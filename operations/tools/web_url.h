#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace tollbox::operations {

// An absolute http or https URL, in one plain ASCII form that every later reader agrees on.
struct WebUrl {
  // Takes spaces and non-ASCII text, as a browser does, but no user name or password.
  // InvalidArgument's message starts "must ", and does not quote the URL, which may hold a secret.
  static absl::StatusOr<WebUrl> Parse(std::string_view text);

  // Where a redirect from here leads.
  absl::StatusOr<WebUrl> Follow(std::string_view location) const;
  bool SameOrigin(const WebUrl& other) const;

  // With a path, and no fragment, usual port, dot segment or needless escape in the path.
  std::string text;
  bool secure = false;
  // Lower case, with no brackets. An international name is in Punycode.
  std::string host;
  uint16_t port = 0;
};

}  // namespace tollbox::operations
