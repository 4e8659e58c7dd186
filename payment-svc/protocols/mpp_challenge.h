#pragma once

#include <string>
#include <string_view>

#include "libs/json/value.h"

namespace tollbox::payment {

// An MPP challenge, with each parameter as it travels. Absent ones are empty.
struct Challenge {
  // From a credential's echo of it.
  static Challenge FromJson(const json::Value& echo);

  // The id that binds the other parameters, so that no challenge need be stored.
  std::string IdUnder(std::string_view secret) const;
  // The value of WWW-Authenticate.
  std::string ToHeader() const;
  json::Value ToJson() const;

  std::string id;
  std::string realm;
  std::string method;
  std::string intent;
  std::string request;
  std::string expires;
  std::string digest;
  std::string opaque;
  // Where the credential should go. Older clients drop it from their echo, so it is not bound.
  std::string header;
};

// Canonical JSON in unpadded base64url, as MPP carries objects.
std::string EncodeForMpp(const json::Value& value);

}  // namespace tollbox::payment
