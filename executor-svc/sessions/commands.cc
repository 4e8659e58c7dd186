#include "executor-svc/sessions/commands.h"

#include <absl/status/status_macros.h>

#include <algorithm>

#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

using guest::Type;
using enum job::v1::Limit;

constexpr absl::Duration kBusyInterval = absl::Milliseconds(100);
constexpr absl::Duration kIdleInterval = absl::Seconds(1);
// A command that fails this soon after a shared limit was met is taken to have failed by it.
constexpr absl::Duration kBlameTime = absl::Seconds(2);
// How long a stopped command may linger before all processes are killed, and before the sandbox is.
constexpr absl::Duration kStopGrace = absl::Seconds(5);
constexpr absl::Duration kLastGrace = absl::Seconds(15);
// Of ended commands, counting those of the background apart.
constexpr size_t kMaxRemembered = 64;
constexpr size_t kMaxRememberedBytes = 8 << 20;
constexpr int64_t kMaxStrayBytes = 16 << 20;
constexpr uint32_t kCannotStartCode = 126;

}  // namespace

void Commands::Start(const guest::Start& start, const sandbox::v1::StartCommandRequest& request) {
  // An earlier strain is not this command's. A broken meter shows in Enforce.
  Measure().IgnoreError();
  strained_ = LIMIT_UNSPECIFIED;
  commands_.push_front(
      std::make_shared<SessionCommand>(sandbox_.init(), start, request, usage_.cpu_time));
}

std::shared_ptr<SessionCommand> Commands::Find(std::string_view job_id) const {
  const auto found = std::ranges::find(commands_, job_id, &SessionCommand::job_id);
  return found == commands_.end() ? nullptr : *found;
}

size_t Commands::CountRunning() const {
  return std::ranges::count(commands_, false, &SessionCommand::ended);
}

bool Commands::HasForeground() const {
  return std::ranges::any_of(
      commands_, [](const auto& command) { return !command->ended() && !command->background(); });
}

void Commands::Handle(const guest::Frame& frame) {
  const auto found = std::ranges::find(commands_, frame.id, &SessionCommand::frame_id);
  if (found == commands_.end()) {
    stray_bytes_ += std::ssize(frame.payload);
    if (stray_bytes_ <= kMaxStrayBytes || frame.id == guest::kEverything) return;
    stray_bytes_ = 0;
    return sandbox_.init().Send({.type = Type::kKill, .id = frame.id});
  }
  SessionCommand& command = **found;
  if (frame.type != Type::kExited && frame.type != Type::kFailed) return command.Handle(frame);
  if (command.ended()) return;

  // Its reservation was sound, so the session's other processes have undone that since.
  if (frame.type == Type::kFailed) {
    command.Handle({Type::kStderr, frame.id,
                    "tollbox: cannot start the command: the session has no room for a process, or "
                    "the working directory is gone\n"});
  }
  // It then has no outcome, and Enforce ends the session.
  if (absl::IsDataLoss(Measure())) return;
  const auto exited =
      frame.type == Type::kExited ? guest::Exited::Decode(frame.payload) : std::nullopt;
  Finish(command, exited.value_or(guest::Exited{.code = kCannotStartCode}));
  commands_.splice(commands_.begin(), commands_, found);
  ForgetOld(command.background());
}

absl::StatusOr<absl::Duration> Commands::Enforce() {
  const absl::Duration interval = CountRunning() > 0 ? kBusyInterval : kIdleInterval;
  if (clock_.Elapsed() - measured_at_ >= interval) {
    ABSL_RETURN_IF_ERROR(Measure());
    for (const auto& command : commands_) {
      if (command->Overdue() > kLastGrace) return absl::UnavailableError("a command will not end");
      if (command->Overdue() <= kStopGrace) continue;
      sandbox_.init().Send({.type = Type::kKill, .id = guest::kEverything});
    }
  }
  absl::Duration wait = measured_at_ + interval - clock_.Elapsed();
  for (const auto& command : commands_) {
    if (!command->ended()) wait = std::min(wait, command->EnforceTimeout());
  }
  return wait;
}

void Commands::FinishAll() {
  Measure().IgnoreError();
  for (const auto& command : commands_) {
    if (!command->ended()) Finish(*command, std::nullopt);
  }
}

absl::Status Commands::Measure() {
  ABSL_ASSIGN_OR_RETURN(const Usage usage, sandbox_.Measure());
  const Usage before = std::exchange(usage_, usage);
  measured_at_ = clock_.Elapsed();
  if (usage.task_events > before.task_events) {
    strained_ = LIMIT_PROCESSES;
    strained_at_ = measured_at_;
    sandbox_.init().Send({.type = Type::kCull});
  }
  if (usage.memory_events > before.memory_events) {
    strained_ = LIMIT_MEMORY;
    strained_at_ = measured_at_;
    // Nothing tells whose memory it is.
    if (!usage.memory_enforced)
      sandbox_.init().Send({.type = Type::kKill, .id = guest::kEverything});
  }
  return absl::OkStatus();
}

void Commands::Finish(SessionCommand& command, std::optional<guest::Exited> exited) {
  const bool lately = clock_.Elapsed() - strained_at_ < kBlameTime;
  command.Finish(exited, lately ? strained_ : LIMIT_UNSPECIFIED, usage_.cpu_time);
  const job::v1::Outcome outcome = command.Read(INT64_MAX, INT64_MAX).outcome();
  metrics_.commands[outcome.limit_exceeded()].Increment();
  log::Info("command finished", {{"job_id", command.job_id()},
                                 {"exit_code", outcome.exit_code()},
                                 {"limit", job::v1::Limit_Name(outcome.limit_exceeded())}});
}

void Commands::ForgetOld(bool background) {
  size_t count = 0, bytes = 0;
  commands_.remove_if([&](const std::shared_ptr<SessionCommand>& command) {
    if (!command->ended() || command->background() != background) return false;
    bytes += command->kept_bytes();
    return ++count > 1 && (count > kMaxRemembered || bytes > kMaxRememberedBytes);
  });
}

}  // namespace tollbox::executor
