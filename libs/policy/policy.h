#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// What an operator allows, and how often. docs/policy.md describes the file.
namespace tollbox::policy {

// At most `max` calls by one grant in each window.
struct Limit {
  // Where it stands in the policy, such as "tools.exec.limits[0]".
  std::string rule;
  // Names the count, such as "tools.exec/rate/minute". Other edits to the policy do not change it.
  std::string counter;
  // "minute", "hour" or "day".
  std::string window_name;
  absl::Duration window;
  int64_t max = 0;

  // When the window that holds `now` ends. Windows are fixed, and aligned to UTC.
  absl::Time WindowEnd(absl::Time now) const;
};

struct Tool {
  std::vector<Limit> limits;
};

// As constructed, it stands for having no policy: all is allowed.
struct Policy {
  // "sha256:" and the digest of the policy's canonical JSON, in hex.
  std::string digest;
  bool allow_by_default = true;
  std::map<std::string, Tool, std::less<>> tools;
  std::vector<Limit> all_tools_limits;
};

struct Verdict {
  bool allowed = false;
  // The place that decided: "default" or "tools.<name>".
  std::string rule;
  // An allowed call runs only if all of these have room, and then counts against each.
  std::vector<Limit> limits;
};

Verdict Decide(const Policy& policy, std::string_view operation);

}  // namespace tollbox::policy
