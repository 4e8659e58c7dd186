#pragma once

#include <absl/status/status.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cli/console.h"

namespace tollbox::cli {

struct Option {
  // "--name" is an option. A bare word in capitals is an argument, in the order listed.
  std::string name;
  // What --help calls the value, such as "FILE".
  std::string value_name;
  // Filled in before Run. A plain string's first value is shown as the default.
  std::variant<bool*, std::string*, std::optional<std::string>*, std::optional<int>*> target;
  std::string help;
};

struct Usage {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::string examples;
};

// One subcommand of `tollbox`. Each also takes --help and --json.
class Command {
 public:
  virtual ~Command() = default;
  // The options point into this object.
  virtual Usage Describe() = 0;
  // InvalidArgument gives exit code 2, and any other error 1.
  virtual absl::Status Run(Console& console) = 0;
};

std::unique_ptr<Command> MakeUpCommand();
std::unique_ptr<Command> MakeCallCommand();
std::unique_ptr<Command> MakeVerifyCommand();

// Parses the arguments, runs the command that they name, and gives the exit code.
int RunCommandLine(std::vector<std::string> arguments, std::ostream& out, std::ostream& err);

}  // namespace tollbox::cli
