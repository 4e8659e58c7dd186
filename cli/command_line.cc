// The only file that includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/command.h"

namespace tollbox::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

std::vector<std::unique_ptr<Command>> AllCommands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(MakeUpCommand());
  commands.push_back(MakeCallCommand());
  commands.push_back(MakeVerifyCommand());
  commands.push_back(MakeLogFollowCommand());
  commands.push_back(MakeLogKeygenCommand());
  commands.push_back(MakeJobsCommand());
  commands.push_back(MakeJobsShowCommand());
  commands.push_back(MakeRevenueCommand());
  commands.push_back(MakeKeysCreateCommand());
  commands.push_back(MakeKeysListCommand());
  commands.push_back(MakeKeysRevokeCommand());
  commands.push_back(MakeKeysSetPolicyCommand());
  commands.push_back(MakePolicyCheckCommand());
  commands.push_back(MakePolicyExplainCommand());
  commands.push_back(MakeApprovalsListCommand());
  commands.push_back(MakeApprovalsDecideCommand(/*approve=*/true));
  commands.push_back(MakeApprovalsDecideCommand(/*approve=*/false));
  commands.push_back(MakeAuditCommand());
  commands.push_back(MakeRefundCommand());
  return commands;
}

template <typename Value>
void AddOption(CLI::App& app, const Option& option, Value& target) {
  CLI::Option* added = app.add_option(option.name, target, option.help);
  added->type_name(option.value_name);
  if constexpr (std::same_as<Value, std::string>) added->capture_default_str();
}

void AddOption(CLI::App& app, const Option& option, bool& target) {
  app.add_flag(option.name, target, option.help);
}

// Where "keys create" stands: under "keys", which the first of its commands adds.
CLI::App& ParentOf(CLI::App& app, const Usage& usage) {
  const size_t space = usage.name.find(' ');
  if (space == std::string::npos) return app;
  const std::string name = usage.name.substr(0, space);
  if (CLI::App* group = app.get_subcommand_no_throw(name)) return *group;
  return *app.add_subcommand(name, usage.group_summary)->require_subcommand(1);
}

CLI::App* AddCommand(CLI::App& app, const Usage& usage, bool& json) {
  const std::string name = usage.name.substr(usage.name.find(' ') + 1);
  CLI::App* command = ParentOf(app, usage).add_subcommand(name, usage.summary);
  for (const Option& option : usage.options) {
    std::visit([&](auto* target) { AddOption(*command, option, *target); }, option.target);
  }
  command->add_flag("--json", json, "Print one line of JSON, for programs");
  command->footer("Examples:\n" + usage.examples);
  return command;
}

int Run(Command& command, Console console) {
  const absl::Status status = command.Run(console);
  if (status.ok()) return 0;
  console.Fail(status);
  return absl::IsInvalidArgument(status) ? kBadUsage : kFailed;
}

}  // namespace

int RunCommandLine(std::vector<std::string> arguments, std::ostream& out, std::ostream& err) {
  CLI::App app("Pay a cent, run code in a sandbox, get a receipt that anyone can check.",
               "tollbox");
  app.require_subcommand(0, 1);
  app.footer("`tollbox COMMAND --help` gives a command's options and examples.");
  app.get_formatter()->enable_footer_formatting(false);

  bool json = false;
  const std::vector<std::unique_ptr<Command>> commands = AllCommands();
  std::vector<CLI::App*> parsers;
  parsers.reserve(commands.size());
  for (const auto& command : commands)
    parsers.push_back(AddCommand(app, command->Describe(), json));

  try {
    // CLI11 takes them from the back.
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error, out, err) == 0 ? 0 : kBadUsage;
  }
  for (size_t i = 0; i < commands.size(); ++i) {
    if (!parsers[i]->parsed()) continue;
    // "jobs" is a command, and also the group of "jobs show", which would not see its options.
    if (parsers[i]->get_subcommands().empty()) return Run(*commands[i], Console(out, err, json));
    if (!parsers[i]->parse_order().empty()) {
      err << "error: put the options after the command's whole name\n";
      return kBadUsage;
    }
  }
  err << app.help();
  return kBadUsage;
}

}  // namespace tollbox::cli
