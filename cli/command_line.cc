// The only file that includes CLI11, which is slow to compile.

#include "cli/command_line.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/commands/commands.h"

namespace tollbox::cli {
namespace {

template <typename Value>
void AddOption(CLI::App& app, const Option& option, Value& target) {
  CLI::Option* added = app.add_option(option.name, target, option.help);
  added->type_name(option.value_name);
  if constexpr (std::same_as<Value, std::string>) added->capture_default_str();
  if constexpr (std::same_as<Value, std::vector<std::string>>) {
    if (!added->get_positional()) added->allow_extra_args(false);
  }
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
  if (!status.ok()) console.Fail(status);
  return command.ExitCode(status);
}

void TakeWordsAfterDashes(const Usage& usage, std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  if (usage.after_dashes == nullptr || dashes == arguments.end()) return;
  if (!(absl::StrJoin(arguments, " ") + " ").starts_with(usage.name + " ")) return;
  usage.after_dashes->assign(dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
}

absl::Status Complain(const CLI::ParseError& error, Console console) {
  absl::Status fault = absl::InvalidArgumentError(
      absl::StrCat(error.what(), "; --help gives the options, with examples"));
  console.Fail(fault);
  return fault;
}

}  // namespace

int RunCommandLine(std::vector<std::string> arguments, std::ostream& out, std::ostream& err) {
  CLI::App app("Pay a cent, run code in a sandbox, get a receipt that anyone can check.",
               "tollbox");
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", "tollbox " TOLLBOX_VERSION);
  app.footer("`tollbox COMMAND --help` gives a command's options and examples.");
  app.get_formatter()->enable_footer_formatting(false);

  // One group has both spellings.
  if (!arguments.empty() && arguments.front() == "sessions") arguments.front() = "session";

  bool json = false;
  const Commands commands = AllCommands();
  std::vector<CLI::App*> parsers;
  parsers.reserve(commands.size());
  for (const auto& command : commands) {
    const Usage usage = command->Describe();
    parsers.push_back(AddCommand(app, usage, json));
    TakeWordsAfterDashes(usage, arguments);
  }
  // The parser may give up before it reaches that word.
  const bool complain_in_json = std::ranges::contains(arguments, "--json");

  try {
    // CLI11 takes them from the back.
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error, out, err);
    const absl::Status fault = Complain(error, Console(out, err, complain_in_json));
    const auto named = std::ranges::find_if(parsers, &CLI::App::parsed);
    return named == parsers.end() ? kBadUsage : commands[named - parsers.begin()]->ExitCode(fault);
  }
  for (size_t i = 0; i < commands.size(); ++i) {
    if (!parsers[i]->parsed()) continue;
    // "jobs" is a command, and also the group of "jobs show", which would not see its options.
    if (parsers[i]->get_subcommands().empty()) {
      return Run(*commands[i], Console(out, err, json, Progress::WantedStyle()));
    }
    if (!parsers[i]->parse_order().empty()) {
      err << "error: put the options after the command's whole name\n";
      return kBadUsage;
    }
  }
  err << app.help();
  return kBadUsage;
}

}  // namespace tollbox::cli
