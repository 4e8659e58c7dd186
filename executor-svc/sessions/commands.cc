#include "executor-svc/sessions/commands.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <csignal>
#include <functional>

#include "common/rpc/time.h"
#include "executor-svc/guest/helpers/cell.h"

namespace tollbox::executor {
namespace {

constexpr size_t kMaxCommands = 16;
// A gateway that lives reads again within milliseconds.
constexpr absl::Duration kCollectionTime = absl::Seconds(10);
// Of ended commands, counting those of the background apart.
constexpr size_t kMaxRemembered = 64;
constexpr size_t kMaxRememberedBytes = 8 << 20;
constexpr size_t kMaxUnreadInputBytes = 1 << 20;
constexpr size_t kSaltBytes = 32;
constexpr std::string_view kControlD = "\x04";

bool IsInteractive(const job::v1::Command& command) {
  return command.interactive() || command.has_terminal();
}

// All that is needed of a job once it has started.
job::v1::Job Gist(const job::v1::Job& job) {
  job::v1::Job gist;
  *gist.mutable_limits() = job.limits();
  job::v1::Command& command = *gist.mutable_command();
  *command.mutable_artifact_paths() = job.command().artifact_paths();
  command.set_working_directory(job.command().working_directory());
  command.set_interactive(IsInteractive(job.command()));
  if (job.command().has_terminal()) *command.mutable_terminal() = job.command().terminal();
  if (job.command().has_cell()) *command.mutable_cell() = job.command().cell();
  if (command.has_cell()) command.mutable_cell()->clear_environment();
  return gist;
}

// A cell that was stopped would otherwise go on in its interpreter. And the init may not have told
// us yet of an interpreter that the cell saw die.
bool EndsInterpreter(const job::v1::Outcome& cell) {
  return cell.limit_exceeded() == job::v1::LIMIT_WALL_TIME ||
         cell.exit_code() >= guest::kInterpreterDiedCode;
}

}  // namespace

absl::Status NoSuchCommand() {
  return absl::NotFoundError(
      "This session has no command with that id. Only the latest that have ended are kept.");
}

Commands::Command* Commands::Find(const std::string& id) {
  const auto found = std::ranges::find(commands_, id, &Command::id);
  return found == commands_.end() ? nullptr : &*found;
}

Commands::Command* Commands::Find(Guest::ProcessId process) {
  const auto found = std::ranges::find(commands_, process, &Command::process);
  return found == commands_.end() ? nullptr : &*found;
}

Commands::Command* Commands::FindInterpreter(const job::v1::Command& command) {
  Command* const interpreter = command.has_cell() ? Find(InterpreterOf(command)) : nullptr;
  return interpreter != nullptr && guest_.IsRunning(interpreter->process) ? interpreter : nullptr;
}

bool Commands::HasForeground() const {
  return std::ranges::any_of(commands_,
                             [](const Command& one) { return !one.exit_code && !one.background; });
}

sandbox::v1::ListCommandsResponse Commands::List() const {
  sandbox::v1::ListCommandsResponse listing;
  for (const Command& command : commands_) {
    if (!command.background) continue;
    sandbox::v1::CommandSummary& summary = *listing.add_commands();
    summary.set_command_id(command.id);
    summary.set_title(command.title);
    summary.set_interactive(command.input.has_value());
    summary.set_has_terminal(command.job.command().has_terminal());
    summary.set_is_interpreter(!command.socket.empty());
    summary.set_working_directory(command.job.command().working_directory());
    if (command.exit_code) summary.set_exit_code(*command.exit_code);
  }
  return listing;
}

bool Commands::HoldsPlace(const Command& command) const {
  if (!command.exit_code) return true;
  return !command.background && !command.collected &&
         clock_.Elapsed() < command.ended_at + kCollectionTime;
}

absl::Status Commands::CheckRoom(const job::v1::Command& command,
                                 const std::vector<std::string>& reserved) {
  ABSL_RETURN_IF_ERROR(options_.image->CheckParts(command));
  const std::string interpreter = InterpreterOf(command);
  const auto is_rival = [&](const Command& other) {
    return !other.exit_code && InterpreterOf(other.job.command()) == interpreter;
  };
  if (command.has_cell() &&
      (std::ranges::contains(reserved, interpreter) || std::ranges::any_of(commands_, is_rival))) {
    return absl::ResourceExhaustedError(
        "This context is running a cell. Wait for it, or use another context.");
  }
  const size_t needed = command.has_cell() && FindInterpreter(command) == nullptr ? 2 : 1;
  const size_t held =
      std::ranges::count_if(commands_, std::bind_front(&Commands::HoldsPlace, this));
  if (held + reserved.size() + needed <= kMaxCommands) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "A session runs at most ", kMaxCommands, " commands at once. Wait for one, or kill one."));
}

absl::StatusOr<std::vector<Guest::ProcessId>> Commands::Start(
    const sandbox::v1::StartCommandRequest& request) {
  // Its place may be that of a command whose output is not yet counted.
  ForgetOldest(/*background=*/false);
  const job::v1::Job& job = request.job();
  std::vector<Guest::ProcessId> started;
  const Command* interpreter = FindInterpreter(job.command());
  if (job.command().has_cell() && interpreter == nullptr) {
    ABSL_ASSIGN_OR_RETURN(interpreter, StartInterpreter(job));
    started.push_back(interpreter->process);
  }
  ABSL_ASSIGN_OR_RETURN(guest::Start start,
                        interpreter != nullptr
                            ? StartCellFor(job.command(), interpreter->socket, options_)
                            : StartFor(job.command(), options_));
  start.kept = true;
  Command command = {.id = request.job_id(),
                     .title = request.title(),
                     .background = request.background(),
                     .job = Gist(job)};
  Assignment assignment = {
      .limits = job.limits(),
      .input = InputFor(job.command()),
      .keep = command.background ? Transcript::Keep::kLatest : Transcript::Keep::kFirst,
      .input_stays_open = IsInteractive(job.command())};
  if (assignment.input_stays_open) {
    command.input.emplace().set_job_id(command.id);
    command.input->set_salt(crypto::RandomBytes(kSaltBytes));
    command.typed = std::make_unique<crypto::Sha256Stream>();
    command.typed->Add(command.input->salt() + assignment.input);
  }
  ABSL_ASSIGN_OR_RETURN(command.process, guest_.Start(start, std::move(assignment)));
  if (command.background && request.followed()) guest_.Pace(command.process, 0);
  started.push_back(command.process);
  commands_.push_front(std::move(command));
  return started;
}

absl::StatusOr<const Commands::Command*> Commands::StartInterpreter(const job::v1::Job& cell) {
  Command interpreter = {.id = InterpreterOf(cell.command()),
                         .title = "(an interpreter)",
                         .background = true,
                         .socket = crypto::RandomUuid()};
  ABSL_ASSIGN_OR_RETURN(guest::Start start,
                        StartInterpreterFor(cell, interpreter.socket, options_));
  start.kept = true;
  Assignment assignment = {.limits = cell.limits(), .keep = Transcript::Keep::kLatest};
  // It lasts as long as the session, however often that is extended.
  *assignment.limits.mutable_wall_time() = rpc::ToProto(absl::Hours(365 * 24));
  ABSL_ASSIGN_OR_RETURN(interpreter.process, guest_.Start(start, std::move(assignment)));
  commands_.remove_if([&](const Command& earlier) {
    if (earlier.id == interpreter.id) guest_.Forget(earlier.process);
    return earlier.id == interpreter.id;
  });
  return &commands_.emplace_front(std::move(interpreter));
}

absl::Status Commands::Control(const sandbox::v1::ControlCommandRequest& request) {
  Command* const command = Find(request.command_id());
  if (command == nullptr) return NoSuchCommand();
  if (command->exit_code)
    return absl::InvalidArgumentError("This command has ended. Poll it for its outcome.");
  if (request.has_input()) return Type(*command, request.input());
  if (request.has_signal()) {
    guest_.Signal(command->process, request.signal());
  } else if (command->job.command().has_terminal()) {
    guest_.Resize(command->process, SizeOf(request.resize()));
  } else {
    return absl::InvalidArgumentError("This command has no terminal. Start it with pty.");
  }
  return absl::OkStatus();
}

absl::Status Commands::Type(Command& command, const sandbox::v1::Input& input) {
  job::v1::Command& kind = *command.job.mutable_command();
  if (!kind.interactive()) {
    return absl::InvalidArgumentError(
        command.input ? "This command's input was closed."
                      : "This command takes no input. Start it with interactive or pty.");
  }
  if (guest_.UnsentInputBytes(command.process) >= kMaxUnreadInputBytes) {
    return absl::ResourceExhaustedError(
        "This command has not read its earlier input. Send this when it has.");
  }
  command.typed->Add(input.content());
  guest_.AddInput(command.process, input.content());
  if (input.close() && kind.has_terminal()) {
    guest_.AddInput(command.process, kControlD);
  } else if (input.close()) {
    guest_.CloseInput(command.process);
    kind.set_interactive(false);
  }
  return absl::OkStatus();
}

void Commands::Terminate(const Command& command) {
  const Command* const interpreter =
      command.exit_code ? nullptr : FindInterpreter(command.job.command());
  guest_.Terminate(command.process);
  if (interpreter != nullptr) guest_.Terminate(interpreter->process);
}

void Commands::Kill(const Command& command, std::string_view notice) {
  const Command* const interpreter =
      command.exit_code ? nullptr : FindInterpreter(command.job.command());
  guest_.Kill(command.process, notice);
  if (interpreter != nullptr) guest_.Kill(interpreter->process);
}

bool Commands::End(Command& command, const job::v1::Outcome& outcome) {
  if (command.exit_code) return false;
  if (command.job.command().has_cell() && EndsInterpreter(outcome)) Kill(command);
  command.exit_code = outcome.exit_code();
  command.ended_at = clock_.Elapsed();
  if (command.input) {
    command.input->set_exit_code(outcome.exit_code());
    command.input->set_digest(command.typed->Finish());
  }
  commands_.splice(commands_.begin(), commands_,
                   std::ranges::find(commands_, command.process, &Command::process));
  return true;
}

void Commands::ForgetOldest(bool background) {
  size_t count = 0, bytes = 0;
  commands_.remove_if([&](const Command& old) {
    if (old.background != background || HoldsPlace(old)) return false;
    bytes += guest_.KeptBytes(old.process);
    if (++count == 1 || (count <= kMaxRemembered && bytes <= kMaxRememberedBytes)) return false;
    guest_.Forget(old.process);
    return true;
  });
}

}  // namespace tollbox::executor
