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
  virtual int ExitCode(const absl::Status& outcome) const;
};

std::unique_ptr<Command> MakeUpCommand();
std::unique_ptr<Command> MakeInitCommand();
std::unique_ptr<Command> MakeDoctorCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeCallCommand();
std::unique_ptr<Command> MakeMcpCommand();
std::unique_ptr<Command> MakeVerifyCommand();
std::unique_ptr<Command> MakeLogFollowCommand();
std::unique_ptr<Command> MakeLogKeygenCommand();
std::unique_ptr<Command> MakeJobsCommand();
std::unique_ptr<Command> MakeJobsShowCommand();
std::unique_ptr<Command> MakeRevenueCommand();
std::unique_ptr<Command> MakeKeysCreateCommand();
std::unique_ptr<Command> MakeKeysListCommand();
std::unique_ptr<Command> MakeKeysRevokeCommand();
std::unique_ptr<Command> MakeKeysSetPolicyCommand();
std::unique_ptr<Command> MakePolicyCheckCommand();
std::unique_ptr<Command> MakePolicyExplainCommand();
std::unique_ptr<Command> MakeApprovalsListCommand();
std::unique_ptr<Command> MakeApprovalsDecideCommand(bool approve);
std::unique_ptr<Command> MakeAuditCommand();
std::unique_ptr<Command> MakeRefundCommand();

// In the order that --help lists them.
std::vector<std::unique_ptr<Command>> AllCommands();

// Parses the arguments, runs the command that they name, and gives the exit code.
int RunCommandLine(std::vector<std::string> arguments, std::ostream& out, std::ostream& err);

}  // namespace tollbox::cli
