#include "libs/tlog/digest.h"

#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"

namespace tollbox::tlog {

std::string SaltedDigest(std::string_view salt, std::string_view canonical_json) {
  return crypto::Sha256({salt, canonical_json});
}

std::string CanonicalRequest(std::string_view operation, const json::Value& request,
                             std::string_view session_id) {
  // Joined by hand, in canonical order, to spare a copy of a request that may be large.
  return absl::StrCat(
      R"({"operation":)", json::Canonical(operation), R"(,"request":)", json::Canonical(request),
      session_id.empty() ? "" : R"(,"sessionId":)" + json::Canonical(session_id), "}");
}

}  // namespace tollbox::tlog
