#pragma once

#include <absl/status/status.h>

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/framework/console.h"

namespace tollbox::cli {

inline constexpr int kBadUsage = 2;

struct Option {
  // "--name" is an option. A bare word in capitals is an argument, in the order listed.
  std::string name;
  // What --help calls the value, such as "FILE".
  std::string value_name;
  // Filled in before Run. A plain string's first value is shown as the default. A list takes one
  // value each time that its option is given, or all the arguments that are left.
  std::variant<bool*, std::string*, std::optional<std::string>*, std::optional<int>*,
               std::vector<std::string>*>
      target;
  std::string help;
};

struct Usage {
  // One word, or two for a command in a group, such as "keys create".
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::string examples;
  // Given by the first command of a group.
  std::string group_summary = {};
  // If set, the words after "--" go here, and are not parsed.
  std::vector<std::string>* after_dashes = nullptr;
};

// One subcommand of `tollbox`. Each also takes --help and --json.
class Command {
 public:
  virtual ~Command() = default;
  // The options point into this object.
  virtual Usage Describe() = 0;
  virtual absl::Status Run(Console& console) = 0;
  // By default 0, or 2 for InvalidArgument, or 1 for any other error.
  virtual int ExitCode(const absl::Status& outcome) const {
    if (outcome.ok()) return 0;
    return absl::IsInvalidArgument(outcome) ? kBadUsage : 1;
  }
};

using Commands = std::vector<std::unique_ptr<Command>>;

template <typename... Kinds>
void AddCommands(Commands& all) {
  (all.push_back(std::make_unique<Kinds>()), ...);
}

}  // namespace tollbox::cli
