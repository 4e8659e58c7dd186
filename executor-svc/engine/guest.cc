#include "executor-svc/engine/guest.h"

#include <absl/status/status_macros.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <ranges>
#include <thread>

#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

using guest::Type;
using enum job::v1::Limit;

constexpr absl::Duration kAnswerTimeout = absl::Seconds(30);
constexpr absl::Duration kSlowAnswerTimeout = absl::Minutes(10);
constexpr size_t kMaxRequests = 64;
// So that a flood of output does not keep the lock, or hold up the limits.
constexpr int kFramesPerTurn = 16;
// A process that fails this soon after a shared limit was met is taken to have failed by it.
constexpr absl::Duration kBlameTime = absl::Seconds(2);
// How long a killed process may linger before all processes are killed, and before the sandbox is.
constexpr absl::Duration kKillTimeout = absl::Seconds(5);
constexpr absl::Duration kLastKillTimeout = absl::Seconds(15);
constexpr int64_t kMaxStrayBytes = 16 << 20;
constexpr guest::Exited kCannotStart = {.code = 126};

// For a meter that cannot ring, or a process that is slow to die. A command in a session may run
// for hours.
constexpr absl::Duration kIdleSampleInterval = absl::Seconds(1);
absl::Duration SampleInterval(const Process& process) {
  if (!process.working()) return kIdleSampleInterval;
  return absl::Milliseconds(process.exclusive() ? 20 : 100);
}

absl::Status Forgotten() { return absl::NotFoundError("The command is forgotten."); }

// The awaiter goes on in a new thread, which ends when the awaiter does.
struct NewThread : std::suspend_always {
  static void await_suspend(std::coroutine_handle<> task) { std::thread(task).detach(); }
};

}  // namespace

absl::Status SessionEnded() { return absl::FailedPreconditionError("The session has ended."); }

std::shared_ptr<Guest> Guest::Attach(std::unique_ptr<Sandbox> sandbox,
                                     std::unique_ptr<egress::Proxy> proxy,
                                     job::v1::Isolation isolation, Scope& scope) {
  const std::shared_ptr<Guest> self(
      new Guest(std::move(sandbox), std::move(proxy), std::move(isolation)));
  scope.Spawn(Listen(self));
  return {self.get(), [self](Guest*) { self->Close(); }};
}

Guest::Guest(std::unique_ptr<Sandbox> sandbox, std::unique_ptr<egress::Proxy> proxy,
             job::v1::Isolation isolation)
    : isolation_(std::move(isolation)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      sandbox_(std::move(sandbox)),
      proxy_(std::move(proxy)) {}

absl::StatusOr<Guest::ProcessId> Guest::Start(const guest::Start& start,
                                              std::optional<Assignment> assignment) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(CheckLocked());
  ABSL_RETURN_IF_ERROR(UpdateUsage());
  // What was met before is not this one's doing.
  if (!start.paced) met_ = LIMIT_UNSPECIFIED;
  const auto process = std::make_shared<Process>(sandbox_->init(), start, news_);
  processes_[process->id()] = process;
  if (assignment) process->Assign(*std::move(assignment), usage_.cpu_time);
  Wake();
  return process->id();
}

absl::Status Guest::Assign(ProcessId id, Assignment assignment) {
  const absl::MutexLock lock(mutex_);
  Process* const process = FindRunning(id);
  if (process == nullptr) {
    return absl::UnavailableError("the runtime ended before it was given its job");
  }
  ABSL_RETURN_IF_ERROR(UpdateUsage());
  process->Assign(std::move(assignment), usage_.cpu_time);
  Wake();
  return absl::OkStatus();
}

void Guest::WithRunning(ProcessId id, absl::FunctionRef<void(Process&, Channel&)> act) {
  const absl::MutexLock lock(mutex_);
  if (Process* const process = FindRunning(id)) act(*process, sandbox_->init());
  Wake();
}

void Guest::AddInput(ProcessId id, std::string_view bytes) {
  WithRunning(id, [&](Process& process, Channel&) { process.AddInput(bytes); });
}

void Guest::CloseInput(ProcessId id) {
  WithRunning(id, [](Process& process, Channel&) { process.CloseInput(); });
}

void Guest::Signal(ProcessId id, int signal) {
  WithRunning(
      id, [&](Process&, Channel& init) { init.Send({Type::kSignal, id, std::to_string(signal)}); });
}

void Guest::Resize(ProcessId id, guest::TerminalSize size) {
  WithRunning(id, [&](Process&, Channel& init) { init.Send({Type::kResize, id, size.Encode()}); });
}

void Guest::Acknowledge(ProcessId id, int64_t offset) {
  WithRunning(id, [&](Process& process, Channel&) { process.Acknowledge(offset); });
}

void Guest::Pace(ProcessId id, int64_t read_bytes) {
  WithRunning(id, [&](Process& process, Channel&) { process.Pace(read_bytes); });
}

bool Guest::IsRunning(ProcessId id) {
  bool running = false;
  WithRunning(id, [&](Process& process, Channel&) { running = !process.Overdue(); });
  return running;
}

size_t Guest::UnsentInputBytes(ProcessId id) {
  size_t bytes = 0;
  WithRunning(id, [&](Process& process, Channel&) { bytes = process.unsent_input_bytes(); });
  return bytes;
}

Task<bool> Guest::AwaitInputSent(ProcessId id, absl::Duration timeout) {
  for (const Stopwatch waited;;) {
    std::optional<Latch> sent;
    {
      const absl::MutexLock lock(mutex_);
      const Process* const process = FindRunning(id);
      if (process == nullptr) co_return false;
      sent = process->NextInputRoom();
    }
    if (!sent) co_return true;
    if (!co_await sent->WaitFor(timeout - waited.Elapsed())) co_return false;
  }
}

void Guest::Terminate(ProcessId id) {
  const absl::MutexLock lock(mutex_);
  const auto found = processes_.find(id);
  if (!ending_ && found != processes_.end()) found->second->Terminate(LIMIT_UNSPECIFIED);
  Wake();
}

void Guest::Kill(ProcessId id, std::string_view notice) {
  const absl::MutexLock lock(mutex_);
  const auto found = processes_.find(id);
  if (!ending_ && found != processes_.end()) found->second->Kill(LIMIT_UNSPECIFIED, notice);
  Wake();
}

Task<absl::StatusOr<sandbox::v1::ReadCommandResponse>> Guest::Read(ProcessId id,
                                                                   ReadOptions options) {
  // Held, so that it is not forgotten under a reader who waits.
  std::shared_ptr<const Process> process;
  for (const Stopwatch waited;;) {
    std::optional<Latch> change;
    {
      const absl::MutexLock lock(mutex_);
      if (const auto found = processes_.find(id); found != processes_.end())
        process = found->second;
      if (!process) co_return Forgotten();
      change = process->NextChange(options.from, options.wake_on_output);
      if (!change || waited.Elapsed() >= options.wait || options.cancelled.stop_requested()) {
        absl::StatusOr<sandbox::v1::ReadCommandResponse> read =
            process->Read({options.from, options.max_bytes, options.with_results});
        if (read.ok()) *read->mutable_outcome()->mutable_isolation() = isolation_;
        co_return read;
      }
    }
    co_await change->WaitFor(options.wait - waited.Elapsed(), options.cancelled);
  }
}

Task<absl::StatusOr<job::v1::Outcome>> Guest::ReadLine(ProcessId id, OutputOffsets from,
                                                       Stream stream, absl::Duration wait) {
  job::v1::Outcome said;
  const std::string& line =
      stream == Stream::kStdout ? *said.mutable_standard_output() : *said.mutable_standard_error();
  for (const Stopwatch waited; !line.ends_with('\n') && waited.Elapsed() < wait;) {
    CO_ASSIGN_OR_RETURN(
        const auto more,
        co_await Read(id, {.from = from, .wait = wait - waited.Elapsed(), .wake_on_output = true}));
    *said.mutable_standard_output() += more.outcome().standard_output();
    *said.mutable_standard_error() += more.outcome().standard_error();
    from = {more.stdout_offset(), more.stderr_offset()};
    if (more.ended()) break;
  }
  co_return said;
}

size_t Guest::KeptBytes(ProcessId id) const {
  const absl::MutexLock lock(mutex_);
  const auto found = processes_.find(id);
  return found == processes_.end() ? 0 : found->second->kept_bytes();
}

void Guest::Forget(ProcessId id) {
  const absl::MutexLock lock(mutex_);
  const auto forgotten = processes_.extract(id);
  if (!forgotten || forgotten.mapped()->ended()) return;
  forgotten.mapped()->Fail(Forgotten());
  Wake();
}

Task<absl::StatusOr<guest::Frame>> Guest::Ask(Type type, std::string payload) {
  Request request = {.is_slow = type == Type::kAppend || type == Type::kReplace ||
                                type == Type::kRemove || type == Type::kMove};
  uint32_t id = 0;
  {
    const absl::MutexLock lock(mutex_);
    CO_RETURN_IF_ERROR(CheckLocked());
    if (requests_.size() >= kMaxRequests) {
      co_return absl::ResourceExhaustedError("Too many of this session's files are on the move.");
    }
    request.due_at = clock_.Elapsed() + (request.is_slow ? kSlowAnswerTimeout : kAnswerTimeout);
    // The init answers in order.
    for (const Request* earlier : requests_ | std::views::values) {
      request.due_at = std::max(request.due_at, earlier->due_at);
    }
    Channel& init = sandbox_->init();
    id = init.NewId();
    requests_[id] = &request;
    init.Send({type, id, std::move(payload)});
    if ((init.Watch().events & POLLOUT) != 0) Wake();
  }
  co_await request.answered.WaitFor(request.due_at - clock_.Elapsed());
  const absl::MutexLock lock(mutex_);
  requests_.erase(id);
  if (request.answer) co_return *std::move(request.answer);
  End(SessionEnd::kLost);
  co_return CheckLocked();
}

absl::StatusOr<Usage> Guest::Measure() {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(ending_ ? fault_ : UpdateUsage());
  Wake();
  return usage_;
}

absl::Status Guest::Check() const {
  const absl::MutexLock lock(mutex_);
  return CheckLocked();
}

absl::Status Guest::CheckLocked() const { return ending_ && fault_.ok() ? SessionEnded() : fault_; }

bool Guest::IsIntact() const {
  const absl::MutexLock lock(mutex_);
  return !ending_ && !sandbox_->init().HasHungUp() &&
         std::ranges::none_of(processes_ | std::views::values, &Process::ended);
}

void Guest::SetSuspended(bool suspended) {
  const absl::MutexLock lock(mutex_);
  if (ending_ || std::exchange(suspended_, suspended) == suspended) return;
  for (const auto& process : processes_ | std::views::values) {
    if (suspended && process->paced()) process->Kill(LIMIT_UNSPECIFIED);
    process->SetSuspended(suspended);
  }
  sandbox_->init().Send({.type = suspended ? Type::kSuspend : Type::kContinue});
  Wake();
}

void Guest::Freeze() {
  const absl::MutexLock lock(mutex_);
  const auto is_awaited = [](const auto& process) {
    return process->Overdue() || (process->paced() && !process->ended());
  };
  if (ending_ || !requests_.empty() ||
      std::ranges::any_of(processes_ | std::views::values, is_awaited))
    return;
  sandbox_->init().Freeze();
}

void Guest::Hold(Slots::Lease memory) {
  const absl::MutexLock lock(mutex_);
  if (sandbox_) memory_.swap(memory);
}

absl::Status Guest::ExpireIn(absl::Duration time) {
  const absl::MutexLock lock(mutex_);
  expires_at_ = clock_.Elapsed() + time;
  Wake();
  return CheckLocked();
}

void Guest::Close() {
  const absl::MutexLock lock(mutex_);
  End(SessionEnd::kClosed);
}

Task<Guest::Ending> Guest::AwaitGone() const {
  co_await gone_.Wait();
  const absl::MutexLock lock(mutex_);
  co_return *ending_;
}

std::shared_ptr<const void> Guest::origin() const {
  const absl::MutexLock lock(mutex_);
  return ending_ ? nullptr : sandbox_->origin();
}

Process* Guest::FindRunning(ProcessId id) {
  const auto found = processes_.find(id);
  return ending_ || found == processes_.end() || found->second->ended() ? nullptr
                                                                        : found->second.get();
}

void Guest::Wake() const { eventfd_write(wake_.get(), 1); }

Task<> Guest::Listen(std::shared_ptr<Guest> self) {
  co_await NewThread();
  while (self->Turn()) {
  }
  self->Destroy();
}

bool Guest::Turn() {
  absl::ReleasableMutexLock lock(mutex_);
  if (ending_) return false;
  absl::StatusOr<absl::Duration> wait = Receive();
  if (wait.ok()) {
    const absl::Duration more_frames = *wait;
    if (wait = Enforce(); wait.ok()) wait = std::min(*wait, more_frames);
  }
  if (!wait.ok() && !ending_) log::Info("a sandbox is lost", {{"cause", wait.status()}});
  if (!wait.ok()) End(SessionEnd::kLost);
  if (clock_.Elapsed() >= expires_at_) End(SessionEnd::kExpired);
  if (ending_) return false;

  const absl::Duration wake_at = std::min(clock_.Elapsed() + *wait, expires_at_);
  std::vector<pollfd> watched = sandbox_->Alarms();
  const auto alarms = std::ssize(watched);
  watched.insert(watched.end(), {sandbox_->init().Watch(), {.fd = wake_.get(), .events = POLLIN}});
  const std::vector<Latch> news = std::exchange(news_, {});
  lock.Release();

  for (const Latch& latch : news) latch.Set();
  const timespec patience =
      absl::ToTimespec(std::clamp(wake_at - clock_.Elapsed(), {}, absl::Hours(1)));
  ppoll(watched.data(), watched.size(), &patience, nullptr);
  if (eventfd_t wakes = 0; watched.back().revents != 0) eventfd_read(wake_.get(), &wakes);
  if (std::ranges::any_of(watched | std::views::take(alarms), &pollfd::revents)) {
    const absl::MutexLock again(mutex_);
    measure_at_ = absl::ZeroDuration();
  }
  return true;
}

absl::StatusOr<absl::Duration> Guest::Receive() {
  for (int i = 0; i < kFramesPerTurn; ++i) {
    ABSL_ASSIGN_OR_RETURN(std::optional<guest::Frame> frame,
                          sandbox_->init().Receive(absl::ZeroDuration()));
    if (!frame) return absl::InfiniteDuration();
    ABSL_RETURN_IF_ERROR(Dispatch(*std::move(frame)));
  }
  return absl::ZeroDuration();
}

absl::Status Guest::Dispatch(guest::Frame frame) {
  if (const auto asked = requests_.extract(frame.id)) {
    asked.mapped()->answer = std::move(frame);
    news_.push_back(asked.mapped()->answered);
    return absl::OkStatus();
  }
  const auto found = processes_.find(frame.id);
  if (found == processes_.end()) {
    stray_bytes_ += std::ssize(frame.payload);
    if (stray_bytes_ > kMaxStrayBytes && frame.id != guest::kEverything) {
      stray_bytes_ = 0;
      sandbox_->init().Send({.type = Type::kKill, .id = frame.id});
    }
    return absl::OkStatus();
  }
  Process& process = *found->second;
  process.Handle(frame);
  if ((frame.type != Type::kExited && frame.type != Type::kFailed) || process.ended()) {
    return absl::OkStatus();
  }
  // A shell may outlive the child that met a limit, and exit before the meter is next read.
  ABSL_RETURN_IF_ERROR(UpdateUsage());
  const auto exited =
      frame.type == Type::kExited ? guest::Exited::Decode(frame.payload) : std::nullopt;
  Finish(process, exited.value_or(kCannotStart));
  return absl::OkStatus();
}

absl::StatusOr<absl::Duration> Guest::Enforce() {
  if (std::ranges::any_of(requests_ | std::views::values, &Request::is_slow))
    busy_at_ = clock_.Elapsed();
  if (clock_.Elapsed() >= measure_at_) {
    ABSL_RETURN_IF_ERROR(UpdateUsage());
    for (const auto& process : processes_ | std::views::values) {
      const absl::Duration overdue =
          std::min(process->Overdue().value_or(absl::ZeroDuration()), clock_.Elapsed() - busy_at_);
      if (overdue > (process->exclusive() ? kKillTimeout : kLastKillTimeout)) {
        return absl::UnavailableError("a process will not end");
      }
      if (overdue > kKillTimeout)
        sandbox_->init().Send({.type = Type::kKill, .id = guest::kEverything});
    }
  }
  // The next reading only ever comes forward, so that frames cannot put it off.
  absl::Duration interval = usage_.must_sample ? kIdleSampleInterval : absl::InfiniteDuration();
  for (const auto& process : processes_ | std::views::values) {
    measure_at_ = std::min(measure_at_, clock_.Elapsed() + process->EnforceTimes(usage_.cpu_time));
    if (usage_.must_sample || process->Overdue()) {
      interval = std::min(interval, SampleInterval(*process));
    }
  }
  measure_at_ = std::min(measure_at_, measured_at_ + interval);
  return measure_at_ - clock_.Elapsed();
}

absl::Status Guest::UpdateUsage() {
  const absl::StatusOr<Usage> usage = sandbox_->Measure();
  if (!usage.ok()) {
    fault_ = usage.status();
    End(SessionEnd::kLost);
    return fault_;
  }
  const Usage before = std::exchange(usage_, *usage);
  measured_at_ = clock_.Elapsed();
  measure_at_ = absl::InfiniteDuration();
  const bool memory = usage_.memory_events > before.memory_events;
  const bool tasks = usage_.task_events > before.task_events;
  if (!memory && !tasks) return absl::OkStatus();

  met_ = memory ? LIMIT_MEMORY : LIMIT_PROCESSES;
  met_at_ = measured_at_;
  for (const auto& process : processes_ | std::views::values) {
    if (process->exclusive()) process->Kill(met_);
  }
  if (tasks) sandbox_->init().Send({.type = Type::kCull});
  // Nothing tells whose memory it is.
  if (memory && !usage_.memory_enforced) {
    sandbox_->init().Send({.type = Type::kKill, .id = guest::kEverything});
  }
  return absl::OkStatus();
}

void Guest::Finish(Process& process, std::optional<guest::Exited> exited) {
  const bool lately = clock_.Elapsed() - met_at_ < kBlameTime;
  process.Finish(exited, lately ? met_ : LIMIT_UNSPECIFIED, usage_.cpu_time);
}

void Guest::End(SessionEnd cause) {
  if (ending_) return;
  ending_ = {.cause = cause};
  // The meter tells why it was lost, and what the processes that still run have used.
  const bool running = !std::ranges::all_of(processes_ | std::views::values, &Process::ended);
  if (fault_.ok() && (cause == SessionEnd::kLost || running)) UpdateUsage().IgnoreError();
  sandbox_->Kill();
  Wake();
}

void Guest::Destroy() {
  absl::ReleasableMutexLock taking(mutex_);
  std::unique_ptr<Sandbox> sandbox = std::move(sandbox_);
  std::unique_ptr<egress::Proxy> proxy = std::move(proxy_);
  Slots::Lease memory = std::move(memory_);
  taking.Release();
  const bool destroyed = sandbox->Destroy();
  sandbox.reset();
  proxy.reset();
  memory.reset();

  absl::ReleasableMutexLock lock(mutex_);
  ending_->destroyed = destroyed;
  for (const auto& process : processes_ | std::views::values) {
    fault_.ok() ? Finish(*process, std::nullopt) : process->Fail(fault_);
  }
  for (const Request* request : requests_ | std::views::values) news_.push_back(request->answered);
  const std::vector<Latch> news = std::exchange(news_, {});
  lock.Release();
  gone_.Set();
  for (const Latch& latch : news) latch.Set();
}

}  // namespace tollbox::executor
