#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/config/config.h"
#include "iam-svc/decisions/authorizer.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/policies/rule_set.h"
#include "iam-svc/sessions/sessions.h"

namespace tollbox::iam {

struct Settings {
  std::string database_url;
  std::vector<keys::NewKey> keys;
  RuleFiles files;
  AuthorizerOptions authorizer;
  sessions::Options sessions;
};

// Reads the `iam` section, with the keys that it names.
// InvalidArgument gives the file and line of each fault, and never quotes a key.
absl::StatusOr<Settings> ReadSettings(const config::Section& config);

}  // namespace tollbox::iam
