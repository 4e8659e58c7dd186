#include "local/supervisor/supervisor.h"

#include <absl/log/absl_check.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sysexits.h>

#include <algorithm>
#include <cerrno>
#include <ranges>

#include "libs/json/json.h"

namespace tollbox::local {
namespace {

constexpr off_t kTailBytes = 64 << 10;
constexpr ptrdiff_t kLastLines = 8;

std::vector<std::string_view> Lines(std::string_view text) {
  return absl::StrSplit(text, '\n', absl::SkipWhitespace());
}

std::string Plain(const json::Value& entry) {
  std::string text(entry["message"].Text());
  for (const auto& [name, value] : *entry.AsObject()) {
    if (name == "time" || name == "level" || name == "service" || name == "message") continue;
    absl::StrAppend(&text, " ", name, "=", json::Write(value));
  }
  return text;
}

std::string AtLevel(std::string_view text, std::string_view level) {
  std::vector<std::string> messages;
  for (const std::string_view line : Lines(text)) {
    const json::Value entry = json::Parse(line).value_or(nullptr);
    if (entry["level"].Text() == level) messages.push_back(Plain(entry));
  }
  return absl::StrJoin(messages, "\n");
}

constexpr absl::Duration kMaxBackoff = absl::Seconds(2);
// A program that lived this long is not in a loop of crashes.
constexpr absl::Duration kSteadyTime = absl::Seconds(5);
// Enough to outlast the processes of a stack that was killed a moment ago.
constexpr int kMaxDeathsAtStart = 6;

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // A blocked signal arrives even if it is ignored, which would undo nohup.
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  return signals;
}

}  // namespace

absl::StatusOr<LogFile> LogFile::Open(const std::filesystem::path& path) {
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file.valid()) return absl::ErrnoToStatus(errno, "cannot write " + path.string());
  const off_t start = lseek(file.get(), 0, SEEK_END);
  return LogFile(std::move(file), start);
}

std::string LogFile::Tail() const {
  const off_t from = std::max(start_, lseek(fd(), 0, SEEK_END) - kTailBytes);
  std::string text(kTailBytes, '\0');
  text.resize(std::max<ssize_t>(0, pread(fd(), text.data(), text.size(), from)));
  return text;
}

std::string LogFile::LastWords() const {
  const std::string tail = Tail();
  if (std::string errors = AtLevel(tail, "error"); !errors.empty()) return errors;
  const std::vector<std::string_view> lines = Lines(tail);
  return absl::StrJoin(lines.end() - std::min(kLastLines, std::ssize(lines)), lines.end(), "\n");
}

std::string LogFile::Warnings() const { return AtLevel(Tail(), "warning"); }

Supervisor::Supervisor(Options options) : options_(std::move(options)) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, &old_mask_);
  signals_ = UniqueFd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  ABSL_PCHECK(signals_.valid());
}

Supervisor::~Supervisor() {
  for (Slot& slot : std::views::reverse(slots_)) Stop(slot);
  // A signal that came too late to matter must not kill us.
  for (signalfd_siginfo pending; read(signals_.get(), &pending, sizeof pending) > 0;) {
  }
  pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

void Supervisor::Add(Program program) { slots_.push_back({.program = std::move(program)}); }

absl::Status Supervisor::Start(absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  ABSL_RETURN_IF_ERROR(
      RunUntil([&] { return FirstUnready() == nullptr || absl::Now() > deadline; }));
  if (const Slot* late = FirstUnready()) {
    return absl::DeadlineExceededError(
        absl::StrCat(late->program.name, " is not ready after ", absl::FormatDuration(timeout),
                     ": ", late->readiness.message(), "\nSee ", LogPath(*late)));
  }
  started_ = true;
  return absl::OkStatus();
}

absl::Status Supervisor::RunUntil(absl::FunctionRef<bool()> done) {
  do {
    for (Slot& slot : slots_) ABSL_RETURN_IF_ERROR(Tend(slot));
    if (done()) return absl::OkStatus();
  } while (!WaitForStopSignal());
  return absl::CancelledError("asked to stop");
}

bool Supervisor::WaitForStopSignal() {
  std::vector<pollfd> events = {{.fd = signals_.get(), .events = POLLIN}};
  for (const Slot& slot : slots_) {
    if (slot.child) events.push_back({.fd = slot.child->fd(), .events = POLLIN});
  }
  poll(events.data(), events.size(), FirstUnready() != nullptr ? 25 : 100);
  return TakeStopSignal();
}

bool Supervisor::TakeStopSignal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) <= 0) return false;
  // A terminal that closes may send SIGHUP twice, and nobody is waiting at it.
  if (stopping_ && signal.ssi_signo == SIGHUP) return false;
  hurried_ = std::exchange(stopping_, true);
  return true;
}

absl::Status Supervisor::Tend(Slot& slot) {
  if (!slot.child) return CanStart(slot) ? Launch(slot) : absl::OkStatus();
  if (const auto exit = slot.child->WaitFor(absl::ZeroDuration())) return HandleDeath(slot, *exit);
  if (!slot.readiness.ok()) slot.readiness = slot.program.probe();
  return absl::OkStatus();
}

bool Supervisor::CanStart(const Slot& slot) const {
  return absl::Now() >= slot.next_start && std::ranges::none_of(slots_, [&](const Slot& other) {
           return !other.readiness.ok() &&
                  std::ranges::contains(slot.program.needs, other.program.name);
         });
}

absl::Status Supervisor::Launch(Slot& slot) {
  ABSL_ASSIGN_OR_RETURN(process::Command command, slot.program.prepare());
  ABSL_ASSIGN_OR_RETURN(slot.log, LogFile::Open(LogPath(slot)));
  command.descriptors[STDOUT_FILENO] = command.descriptors[STDERR_FILENO] = slot.log->fd();
  // Ctrl-C must reach us alone, so that we choose the order of stopping.
  command.own_session = true;
  command.parent_death_signal = slot.program.orphan_signal;
  ABSL_ASSIGN_OR_RETURN(slot.child, process::Child::Start(command));
  slot.started = absl::Now();
  pids_[slot.program.name] = slot.child->pid();
  return absl::OkStatus();
}

absl::Status Supervisor::HandleDeath(Slot& slot, process::Exit exit) {
  Retire(slot, exit);
  const std::string& name = slot.program.name;
  if (exit.code == EX_CONFIG) {
    return absl::FailedPreconditionError(
        absl::StrCat(name, " cannot start: ", slot.log->LastWords()));
  }
  if (started_ && absl::Now() - slot.started > kSteadyTime) slot.quick_deaths = 0;
  const int doublings = std::min(slot.quick_deaths++, 16);
  slot.next_start = absl::Now() + std::min(kMaxBackoff, options_.first_backoff * (1 << doublings));
  if (started_) {
    options_.say(absl::StrCat(name, " ended with ", exit.ToString(), ", and starts again. See ",
                              LogPath(slot)));
  } else if (slot.quick_deaths >= kMaxDeathsAtStart) {
    return absl::UnavailableError(absl::StrCat(name, " keeps ending with ", exit.ToString(), ": ",
                                               slot.log->LastWords(), "\nSee ", LogPath(slot)));
  }
  return absl::OkStatus();
}

void Supervisor::Retire(Slot& slot, process::Exit exit) {
  slot.child.reset();
  slot.readiness = absl::UnavailableError("it ended with " + exit.ToString());
  slot.program.on_exit(exit);
}

void Supervisor::Restart(std::string_view name) {
  for (Slot& slot : slots_) {
    if (slot.program.name != name || !slot.child) continue;
    slot.child->Signal(SIGKILL);
    Retire(slot, slot.child->Wait());
  }
}

void Supervisor::Stop(Slot& slot) {
  if (!slot.child) return;
  const Program& program = slot.program;
  slot.child->Signal(program.stop_signal);
  slot.child->Signal(SIGCONT);
  const auto is_draining = [&, until = absl::Now() + program.drain_time] {
    return !hurried_ && !program.always_hurried && absl::Now() < until;
  };
  while (is_draining() && !slot.child->WaitFor(absl::Milliseconds(100))) TakeStopSignal();
  if (program.hurry_signal != 0) slot.child->Signal(program.hurry_signal);
  if (!slot.child->WaitFor(options_.grace)) {
    options_.say(absl::StrCat(program.name, " did not stop in time, and was killed."));
    slot.child->Signal(SIGKILL);
  }
  Retire(slot, slot.child->Wait());
}

void Supervisor::RelayWarnings() const {
  for (const Slot& slot : slots_) {
    if (!slot.log) continue;
    const std::string warnings = slot.log->Warnings();
    for (const std::string_view line : absl::StrSplit(warnings, '\n', absl::SkipEmpty())) {
      options_.say(absl::StrCat("WARNING from ", slot.program.name, ": ", line));
    }
  }
}

const Supervisor::Slot* Supervisor::FirstUnready() const {
  const auto slot = std::ranges::find_if(slots_, [](const Slot& s) { return !s.readiness.ok(); });
  return slot == slots_.end() ? nullptr : &*slot;
}

std::string Supervisor::LogPath(const Slot& slot) const {
  return options_.logs / (slot.program.name + ".log");
}

}  // namespace tollbox::local
