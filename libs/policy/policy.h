#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "libs/policy/condition.h"

// What an operator allows, and how often. docs/policy.md describes the file.
namespace tollbox::policy {

// The tool that runs any command.
inline constexpr char kShell[] = "exec";

// What a policy is checked against: an operation that it may name.
struct Tool {
  std::string name;
  // The JSON Schema of its arguments.
  json::Value schema;
  // The tool whose verdict it shares, where a policy does not name it.
  std::string follows = {};
  // It runs the caller's code, so what restricts kShell holds for it, where a policy does not name
  // it.
  bool runs_code = false;
  // For such a tool, gives a call's arguments as kShell would take them, or null if the call has no
  // command. Null itself if no call has one.
  json::Value (*as_shell)(const json::Value& arguments) = nullptr;
  // It hands the programs of the tool that it follows text that is no command. Where a policy does
  // not name it, it takes all of that tool's rules and limits, and not only those about the caller.
  bool is_free_form = false;
  // Its calls name a file as `args.path`. One that names none reaches many.
  bool takes_path = false;
};

// It holds when all of its conditions do, so with none it always holds.
struct Rule {
  // Where it stands in the policy, such as "tools.exec.deny_if[0]".
  std::string place;
  std::vector<Condition> conditions;
  // The operator's words for the caller, if any.
  std::string message;
};

enum class Scope { kGrant, kPayer, kGlobal };

// At most `max` in each window, for each member of the scope.
struct Limit {
  // When the window that holds `now` ends. Windows are fixed, and aligned to UTC.
  absl::Time WindowEnd(absl::Time now) const;
  // Such as "10 calls per minute" or "$0.50 per day".
  std::string ToString() const;

  std::string place;
  // Names the count, such as "tools.exec/rate/60/calls". Other edits do not change it.
  std::string counter;
  absl::Duration window;
  int64_t max = 0;
  Scope scope = Scope::kGrant;
  // What a call adds: its price in millionths of a dollar, or else an argument, or else
  // `increment`.
  bool counts_money = false;
  std::optional<Path> increment_from;
  int64_t increment = 1;
  std::string message;
};

// What the policy says of one tool, or of all.
struct Section {
  std::vector<Rule> require;
  std::vector<Rule> deny_if;
  std::vector<Rule> require_approval_if;
  std::vector<Limit> limits;
};

// As constructed, it stands for having no policy: all is allowed.
struct Policy {
  // Canonical JSON, which reads back as this policy.
  std::string text;
  // "sha256:" and the digest of that text, in hex.
  std::string digest;
  bool allow_by_default = true;
  std::set<std::string, std::less<>> hidden;
  std::map<std::string, Section, std::less<>> tools;
  Section all_tools;
  // From each tool that it does not name, to the one whose verdict that shares.
  std::map<std::string, std::string, std::less<>> leaders;
  // The tools that run code and that it does not name, by name.
  std::map<std::string, Tool, std::less<>> under_shell;
  // The free-form tools that it does not name.
  std::set<std::string, std::less<>> free_form;
  // The tools that take a path.
  std::set<std::string, std::less<>> path_tools;
};

}  // namespace tollbox::policy
