#include "local/supervisor/supervisor.h"

#include <absl/log/absl_check.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sysexits.h>

#include <algorithm>
#include <cerrno>
#include <ranges>

namespace tollbox::local {
namespace {

constexpr absl::Duration kMaxBackoff = absl::Seconds(2);
constexpr absl::Duration kFirstProbeTimeout = absl::Seconds(3);
// No signal is heeded during a probe.
constexpr absl::Duration kLastProbeTimeout = absl::Seconds(30);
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

absl::Status Supervisor::Start() {
  absl::Time next_notice = absl::Now() + options_.notice_interval;
  ABSL_RETURN_IF_ERROR(RunUntil([&] {
    const Slot* late = FirstUnready();
    if (late != nullptr && absl::Now() >= next_notice) {
      options_.say(absl::StrCat("Still waiting for ", late->program.name, ": ",
                                late->readiness.message(), ". See ", LogPath(*late)));
      next_notice = absl::Now() + options_.notice_interval;
    }
    return late == nullptr;
  }));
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
  if (!slot.readiness.ok() && absl::Now() >= slot.next_probe) Probe(slot);
  if (absl::Now() >= slot.next_rotation) RotateLog(slot);
  return absl::OkStatus();
}

// On a slow machine, probes at a fixed rate would take the processor from what they wait for,
// and a fixed timeout might never be met.
void Supervisor::Probe(Slot& slot) {
  slot.readiness = slot.program.probe(
      std::clamp((absl::Now() - slot.started) / 4, kFirstProbeTimeout, kLastProbeTimeout));
  const absl::Time now = absl::Now();
  slot.next_probe = now + std::min((now - slot.started) / 10, kMaxBackoff);
}

void Supervisor::RotateLog(Slot& slot) const {
  const absl::Status rotated = slot.log->Rotate(options_.max_log_bytes);
  if (rotated.ok()) return;
  options_.say(absl::StrCat("WARNING: ", rotated.message()));
  slot.next_rotation = absl::Now() + absl::Minutes(10);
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
  // One that a slow machine has made miss a deadline of its own may do better the next time.
  const bool was_steady = absl::Now() - slot.started > options_.steady_time;
  if (was_steady) slot.quick_deaths = 0;
  const int doublings = std::min(slot.quick_deaths++, 16);
  slot.next_start = absl::Now() + std::min(kMaxBackoff, options_.first_backoff * (1 << doublings));
  if (started_) {
    options_.say(absl::StrCat(name, " ended with ", exit.ToString(), ", and starts again. See ",
                              LogPath(slot)));
  } else if (was_steady) {
    options_.say(absl::StrCat("Trying ", name, " again: ", slot.log->LastWords()));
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
