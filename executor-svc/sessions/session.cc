#include "executor-svc/sessions/session.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>

#include <algorithm>
#include <ranges>

#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "executor-svc/engine/files.h"

namespace tollbox::executor {
namespace {

using namespace sandbox::v1;

// Longer than a capture can take.
constexpr absl::Duration kReservationTime = absl::Minutes(3);
// For the gateway to store what it has been given, and to commit the pause.
constexpr absl::Duration kPauseReservationTime = absl::Seconds(30);
// A save, a pause that overtakes it, and a snapshot.
constexpr int kMaxPacks = 3;
constexpr size_t kMaxContexts = 256;
// Nobody pays for a suspended sandbox, so one whose processes have evaded that must go.
constexpr absl::Duration kMaxCpuTimeAtRest = absl::Seconds(2);

absl::Duration LifetimeOf(Session::Purpose purpose) {
  if (purpose == Session::Purpose::kPausing) return absl::InfiniteDuration();
  return purpose == Session::Purpose::kPause ? kPauseReservationTime : kReservationTime;
}

}  // namespace

absl::Status SessionPausing() { return absl::AbortedError("The session is being paused."); }

Session::Session(const SandboxName& name, Booted booted, Shared shared)
    : id_(name.session_id()),
      guest_(std::move(booted.guest)),
      on_disk_(booted.options.on_disk),
      shared_(shared),
      epoch_(name.epoch()),
      commands_(*guest_, booted.options) {
  KeepOpening().IgnoreError();
}

Task<> Session::Run() {
  Metrics& metrics = shared_.metrics;
  metrics.sessions.Increment();
  log::Info("session opened", {{"session_id", id_}, {"launcher", guest_->isolation().launcher()}});
  const SessionEnd cause = (co_await guest_->AwaitGone()).cause;
  mutex_.lock();
  const std::vector<Latch> following = following_;
  mutex_.unlock();
  for (const Latch& followed : following) co_await followed.Wait();
  metrics.sessions.Decrement();
  metrics.sessions_ended[cause].Increment();
  if (cause == SessionEnd::kLost) {
    log::Warning("a session's sandbox is lost", {{"session_id", id_}, {"cause", guest_->Check()}});
  }
  log::Info("session ended", {{"session_id", id_}});
  gone_.Set();
}

Task<> Session::Close() {
  guest_->Close();
  co_await gone_.Wait();
}

absl::Status Session::KeepOpening() {
  const absl::MutexLock lock(mutex_);
  reservations_[id_] = {clock_.Elapsed() + kReservationTime, Purpose::kJob};
  return Update();
}

absl::Status Session::Reopen(int64_t epoch) {
  {
    const absl::MutexLock lock(mutex_);
    // The renewal that parks it may not have come yet.
    if (epoch < epoch_ || !IsPausing()) return SessionEnded();
    epoch_ = epoch;
    mode_ = MODE_FROZEN;
    Unpark();
  }
  return KeepOpening();
}

SandboxReport Session::Renew(const Renewal& renewal) {
  const absl::MutexLock lock(mutex_);
  const absl::Status applied = Apply(renewal);
  SandboxReport report;
  report.set_condition(applied.ok()                ? CONDITION_ALIVE
                       : absl::IsDataLoss(applied) ? CONDITION_EVICTED
                                                   : CONDITION_ENDED);
  const bool is_quiet = !IsWorking() && CountReserved(Purpose::kTransfer) == 0;
  if (is_quiet) *report.mutable_quiet_for() = rpc::ToProto(clock_.Elapsed() - touched_at_);
  report.set_packing(packs_ > 0);
  return report;
}

absl::Status Session::Apply(const Renewal& renewal) {
  const int64_t epoch = renewal.sandbox().epoch();
  const Mode mode = renewal.mode();
  if (epoch < epoch_) return SessionEnded();
  ABSL_RETURN_IF_ERROR(AuditRest());
  // A pause ends only at a higher epoch, so such a renewal is late.
  if (mode == MODE_UNSPECIFIED || (parking_ && parking_->epoch == epoch && mode != MODE_PARKED)) {
    return guest_->Check();
  }
  // One that never ran may have only a part of its files.
  if (mode_ == MODE_UNSPECIFIED && mode == MODE_PARKED) guest_->Close();
  if (std::exchange(mode_, mode) != mode) {
    std::erase_if(reservations_, [&](const auto& entry) {
      return entry.first == id_ || (entry.second.purpose == Purpose::kPause && mode != MODE_FROZEN);
    });
    if (mode == MODE_RUNNING) Touch();
  }
  if (mode != MODE_PARKED) Unpark();
  if (mode == MODE_PARKED && !parking_) parking_ = {epoch, absl::Now()};
  if (parking_) parking_->epoch = epoch;
  epoch_ = epoch;
  expires_at_ = std::max(expires_at_, clock_.Elapsed() + rpc::FromProto(renewal.ttl()));
  ABSL_RETURN_IF_ERROR(Update());
  if (rested_from_) guest_->Freeze();
  return absl::OkStatus();
}

void Session::Unpark() {
  // The time for which it was to be kept is no time to run.
  if (std::exchange(parking_, std::nullopt)) expires_at_ = absl::ZeroDuration();
}

absl::Status Session::AuditRest() {
  ABSL_ASSIGN_OR_RETURN(const Usage usage, guest_->Measure());
  if (rested_from_) cpu_time_at_rest_ += usage.cpu_time - *rested_from_;
  const bool rests = IsPausing() && !IsWorking() && packs_ == 0;
  rested_from_ = rests ? std::optional(usage.cpu_time) : std::nullopt;
  if (cpu_time_at_rest_ > kMaxCpuTimeAtRest) guest_->Close();
  return absl::OkStatus();
}

bool Session::Evict() {
  const absl::MutexLock lock(mutex_);
  if (!parking_ || !guest_->Check().ok()) return false;
  guest_->Close();
  return true;
}

absl::Status Session::Reserve(const std::string& id, Purpose purpose,
                              const job::v1::Command& command) {
  // Under cgroups v1, nothing announces a kill for the whole machine's lack of memory.
  ABSL_RETURN_IF_ERROR(guest_->Measure().status());
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(guest_->Check());
  const bool is_repeat = reservations_.erase(id) > 0;
  if (purpose == Purpose::kPause) {
    // Its files may have changed since they were read.
    if (!is_repeat) return absl::AbortedError("The pause was interrupted. Try again.");
  } else if (purpose == Purpose::kPausing) {
    if (IsWorking()) {
      return absl::ResourceExhaustedError(
          "A command runs in the foreground. Pause the session when that has ended.");
    }
  } else if (!is_repeat && clock_.Elapsed() >= expires_at_) {
    return SessionEnded();
  } else if (IsPausing() && !(is_repeat && purpose <= Purpose::kCommand)) {
    return SessionPausing();
  } else if (purpose == Purpose::kCommand && commands_.Find(id) == nullptr) {
    ABSL_RETURN_IF_ERROR(CheckRoom(command));
  }
  if (purpose != Purpose::kJob && purpose < Purpose::kPausing) Touch();
  reservations_[id] = {clock_.Elapsed() + LifetimeOf(purpose), purpose, InterpreterOf(command)};
  return Update();
}

absl::Status Session::Release(const std::string& id) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(guest_->Check());
  const auto released = reservations_.extract(id);
  if (released && released.mapped().purpose != Purpose::kJob) Touch();
  return Update();
}

absl::Status Session::CheckRoom(const job::v1::Command& command) {
  std::vector<std::string> reserved;
  for (const Reservation& one : reservations_ | std::views::values) {
    if (one.purpose == Purpose::kCommand && clock_.Elapsed() < one.lapses_at)
      reserved.push_back(one.interpreter);
  }
  return commands_.CheckRoom(command, reserved);
}

size_t Session::CountReserved(Purpose purpose) const {
  return std::ranges::count_if(reservations_ | std::views::values, [&](const Reservation& one) {
    return one.purpose == purpose && clock_.Elapsed() < one.lapses_at;
  });
}

bool Session::IsWorking() const {
  return commands_.HasForeground() ||
         CountReserved(Purpose::kCommand) + CountReserved(Purpose::kEdit) > 0;
}

bool Session::IsPausing() const {
  return mode_ >= MODE_FROZEN ||
         CountReserved(Purpose::kPausing) + CountReserved(Purpose::kPause) > 0;
}

absl::Status Session::CheckNotPausing() const {
  const absl::MutexLock lock(mutex_);
  return IsPausing() ? SessionPausing() : absl::OkStatus();
}

void Session::Touch() {
  ++touches_;
  touched_at_ = clock_.Elapsed();
}

absl::Status Session::Update() {
  const absl::Duration now = clock_.Elapsed();
  std::erase_if(reservations_, [&](const auto& entry) { return entry.second.lapses_at <= now; });
  const bool suspended = IsPausing() && !IsWorking();
  guest_->SetSuspended(suspended);
  if (!suspended) {
    rested_from_.reset();
    cpu_time_at_rest_ = absl::ZeroDuration();
  }
  absl::Duration until = commands_.HasForeground() ? absl::InfiniteDuration() : expires_at_;
  for (const Reservation& reservation : reservations_ | std::views::values) {
    if (reservation.purpose <= Purpose::kCommand) until = std::max(until, reservation.lapses_at);
  }
  return guest_->ExpireIn(until - now);
}

absl::Status Session::Start(const StartCommandRequest& request) {
  std::vector<Task<>> following;
  {
    const absl::MutexLock lock(mutex_);
    const bool reserved = reservations_.erase(request.job_id()) > 0;
    const absl::Cleanup update = [this]()
                                     ABSL_NO_THREAD_SAFETY_ANALYSIS { Update().IgnoreError(); };
    if (commands_.Find(request.job_id()) != nullptr) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(guest_->Check());
    if (!reserved) {
      if (clock_.Elapsed() >= expires_at_) return SessionEnded();
      if (IsPausing()) return SessionPausing();
      ABSL_RETURN_IF_ERROR(CheckRoom(request.job().command()));
    }
    Touch();
    ABSL_ASSIGN_OR_RETURN(const std::vector<Guest::ProcessId> started, commands_.Start(request));
    std::erase_if(following_, [](const Latch& followed) { return followed.IsSet(); });
    for (const Guest::ProcessId process : started) {
      following.push_back(Follow(shared_from_this(), process, following_.emplace_back()));
    }
  }
  for (Task<>& task : following) shared_.scope.Spawn(std::move(task));
  return absl::OkStatus();
}

Task<> Session::Follow(std::shared_ptr<Session> self, Guest::ProcessId process, Latch followed) {
  const auto read = co_await self->guest_->Read(process, {.from = {INT64_MAX, INT64_MAX}});
  {
    const absl::MutexLock lock(self->mutex_);
    // It was lost by our fault, and has no outcome.
    job::v1::Outcome killed;
    killed.set_exit_code(137);
    if (Commands::Command* const command = self->commands_.Find(process)) {
      self->End(*command, read.ok() ? read->outcome() : killed);
    }
  }
  followed.Set();
}

void Session::End(Commands::Command& command, const job::v1::Outcome& outcome) {
  if (!commands_.End(command, outcome)) return;
  shared_.metrics.commands[outcome.limit_exceeded()].Increment();
  log::Info("command finished", {{"job_id", command.id},
                                 {"exit_code", outcome.exit_code()},
                                 {"limit", job::v1::Limit_Name(outcome.limit_exceeded())}});
  if (command.input) shared_.inputs.Add(*command.input);
  commands_.ForgetOldest(command.background);
  Touch();
  Update().IgnoreError();
}

Task<absl::StatusOr<ReadCommandResponse>> Session::Read(const ReadCommandRequest& request,
                                                        std::stop_token cancelled) {
  Guest::ProcessId process = 0;
  job::v1::Job job;
  bool paces = false;
  {
    const absl::MutexLock lock(mutex_);
    const Commands::Command* const command = commands_.Find(request.command_id());
    if (command == nullptr) co_return NoSuchCommand();
    if (request.kill()) commands_.Terminate(*command);
    process = command->process;
    job = command->job;
    paces = request.pace() && command->background;
  }
  CO_ASSIGN_OR_RETURN(
      ReadCommandResponse response,
      co_await guest_->Read(
          process, {.from = {request.stdout_offset(), request.stderr_offset()},
                    .wait = rpc::FromProto(request.wait()),
                    .wake_on_output = request.wake_on_output(),
                    .cancelled = std::move(cancelled),
                    .max_bytes = request.max_bytes() > 0 ? static_cast<size_t>(request.max_bytes())
                                                         : SIZE_MAX,
                    .with_results = request.collect_artifacts()}));
  if (paces) guest_->Pace(process, response.stdout_offset() + response.stderr_offset());
  if (!response.ended()) co_return response;
  if (request.collect_artifacts())
    co_await workspace::CollectArtifacts(*guest_, job, *response.mutable_outcome());
  const absl::MutexLock lock(mutex_);
  if (Commands::Command* const command = commands_.Find(process)) {
    // This reader may have heard of the end first.
    End(*command, response.outcome());
    command->collected |= request.collect_artifacts();
    if (command->input) *response.mutable_input() = *command->input;
  }
  co_return response;
}

absl::Status Session::Control(const ControlCommandRequest& request) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(guest_->Check());
  if (IsPausing()) return SessionPausing();
  Touch();
  return commands_.Control(request);
}

ListCommandsResponse Session::List() {
  const absl::MutexLock lock(mutex_);
  return commands_.List();
}

absl::StatusOr<UpdateContextsResponse> Session::UpdateContexts(
    const UpdateContextsRequest& request) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(guest_->Check());
  const std::string& name = request.has_add() ? request.add().name() : request.remove();
  std::erase_if(contexts_, [&](const Context& context) { return context.name() == name; });
  if (request.has_add() && contexts_.size() >= kMaxContexts) {
    return absl::ResourceExhaustedError("This session has too many contexts. Remove some.");
  }
  if (request.has_add()) contexts_.push_back(request.add());
  UpdateContextsResponse response;
  response.mutable_contexts()->Assign(contexts_.begin(), contexts_.end());
  return response;
}

bool Session::HasStarted(const std::string& job_id) {
  const absl::MutexLock lock(mutex_);
  return commands_.Find(job_id) != nullptr;
}

void Session::Kill(const std::string& job_id) {
  const absl::MutexLock lock(mutex_);
  if (const Commands::Command* const command = commands_.Find(job_id))
    commands_.Kill(*command, kOperatorNotice);
}

absl::StatusOr<std::shared_ptr<Ports::Connection>> Session::Connect(
    const ConnectPortRequest& request) {
  const absl::MutexLock lock(mutex_);
  if (IsPausing()) return SessionPausing();
  return ports_.Connect(request);
}

absl::StatusOr<std::shared_ptr<void>> Session::BeginPacking() {
  const absl::MutexLock lock(mutex_);
  if (packs_ >= kMaxPacks) {
    return absl::ResourceExhaustedError(
        "This session's files are being copied already. Try again shortly.");
  }
  ++packs_;
  AuditRest().IgnoreError();
  return std::shared_ptr<void>(nullptr, [self = shared_from_this()](void*) {
    const absl::MutexLock again(self->mutex_);
    --self->packs_;
    self->AuditRest().IgnoreError();
  });
}

Session::Activity Session::activity() {
  const absl::MutexLock lock(mutex_);
  return {.count = touches_, .busy = IsWorking() || CountReserved(Purpose::kTransfer) > 0};
}

Session::Packed Session::packed() const {
  const absl::MutexLock lock(mutex_);
  return packed_;
}

void Session::set_packed(Packed packed) {
  const absl::MutexLock lock(mutex_);
  packed_ = std::move(packed);
}

int64_t Session::epoch() const {
  const absl::MutexLock lock(mutex_);
  return epoch_;
}

std::optional<absl::Time> Session::parked_since() const {
  const absl::MutexLock lock(mutex_);
  return parking_.transform([](const Parking& parking) { return parking.since; });
}

}  // namespace tollbox::executor
