#include "executor-svc/egress/fetch_settings.h"

#include <absl/strings/str_cat.h>

#include "common/files/certificates.h"
#include "common/files/files.h"

namespace tollbox::executor::egress {

FetchRules ReadFetchRules(const config::Section& section) {
  FetchRules rules = {.ca_file = files::TrustedCertificates()};
  if (absl::StatusOr<Guard> guard = Guard::Allowing(section.List("allow")); guard.ok()) {
    rules.guard = *std::move(guard);
  } else {
    section.Reject("allow", absl::StrCat("has a bad entry: ", guard.status().message()));
  }
  if (const std::optional<std::filesystem::path> file = section.Path("ca_file")) {
    rules.ca_file = *file;
    if (!files::Read(*file).value_or("").contains("-----BEGIN")) {
      section.Reject("ca_file", "must name a readable file of PEM certificates");
    }
  }
  return rules;
}

}  // namespace tollbox::executor::egress
