#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/policy/policy.h"

namespace tollbox::policy {

// All that a rule can see of a call. No label that the caller typed is among it.
struct Call {
  // As paths see it: {tool, args, dryRun, grant, payer, price}, with the price in dollars.
  json::Value Facts() const;

  std::string tool;
  json::Value arguments = {};
  bool dry_run = false;
  std::string grant = {};
  // The wallet that pays, if any.
  std::string payer = {};
  // In millionths of a dollar.
  int64_t price = 0;
  // Its price pays for later calls, so the limits on money that all tools share count it then.
  bool prepays = false;
};

// A wallet that pays with no key is a grant of its own, with this name.
std::string WalletGrant(std::string_view payer);

enum class Outcome { kAllow, kDeny, kRequireApproval };

struct Charge {
  Limit limit;
  // From 0 to the limit's max.
  int64_t amount = 0;
};

// A rule that was tried, and whether it held.
struct Step {
  const Rule* rule;
  Match match;
};

struct Verdict {
  Outcome outcome = Outcome::kDeny;
  // The place that decided, such as "hide", "default", "tools.exec" or "tools.exec.require[1]".
  std::string rule;
  // For the caller. Empty when the call is allowed.
  std::string message;
  // A call runs only if all of these have room, and then counts against each.
  std::vector<Charge> charges;
  // These point into the policy.
  std::vector<Step> steps;
};

// Tries `hide`, `default`, `require`, `deny_if` and then `require_approval_if`; for each, the
// tool's rules before those of all tools. A value of the wrong type never counts in the caller's
// favour.
//
// Where `default` allows a tool that runs code, it takes the rules of kShell and shares its limits.
// If those test an argument and the call has no command, it is denied. A free-form tool is held in
// the same way to the rules of the tool that it follows.
Verdict Decide(const Policy& policy, const Call& call);

// The rules that calls of the tool are held to, apart from those of all tools. Null if none are.
const Section* SectionFor(const Policy& policy, const std::string& tool);
// Whether the policy refuses the tool whatever the call, so that no list should offer it.
bool AlwaysRefuses(const Policy& policy, const std::string& tool);
// Whether it refuses the tool's calls that have no command, since it cannot hold them to its rules
// on commands.
bool RefusesBareCode(const Policy& policy, const std::string& tool);

// The same call, had it been made to kShell. Nothing if it has no command.
std::optional<Call> AsShellCall(const Tool& tool, Call call);

}  // namespace tollbox::policy
