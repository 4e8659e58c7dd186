#include "payment-svc/protocols/mpp_challenge.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "libs/crypto/hmac.h"
#include "libs/json/json.h"

namespace tollbox::payment {
namespace {

constexpr std::pair<std::string_view, std::string Challenge::*> kParameters[] = {
    {"id", &Challenge::id},           {"realm", &Challenge::realm},
    {"method", &Challenge::method},   {"intent", &Challenge::intent},
    {"request", &Challenge::request}, {"expires", &Challenge::expires},
    {"digest", &Challenge::digest},   {"header", &Challenge::header},
    {"opaque", &Challenge::opaque},
};

}  // namespace

Challenge Challenge::FromJson(const json::Value& echo) {
  Challenge challenge;
  for (const auto& [name, member] : kParameters) {
    // Some clients echo `request` and `opaque` decoded.
    const json::Value& value = echo[name];
    challenge.*member = value.AsObject() ? EncodeForMpp(value) : std::string(value.Text());
  }
  return challenge;
}

std::string Challenge::IdUnder(std::string_view secret) const {
  return absl::WebSafeBase64Escape(crypto::HmacSha256(
      secret, absl::StrJoin({realm, method, intent, request, expires, digest, opaque}, "|")));
}

std::string Challenge::ToHeader() const {
  std::vector<std::string> parameters;
  for (const auto& [name, member] : kParameters) {
    if ((this->*member).empty()) continue;
    const std::string value = absl::StrReplaceAll(this->*member, {{"\\", "\\\\"}, {"\"", "\\\""}});
    parameters.push_back(absl::StrCat(name, "=\"", value, "\""));
  }
  return "Payment " + absl::StrJoin(parameters, ", ");
}

json::Value Challenge::ToJson() const {
  json::Value fields;
  for (const auto& [name, member] : kParameters) {
    if (!(this->*member).empty()) fields.Set(name, this->*member);
  }
  return fields;
}

std::string EncodeForMpp(const json::Value& value) {
  return absl::WebSafeBase64Escape(json::Canonical(value));
}

}  // namespace tollbox::payment
