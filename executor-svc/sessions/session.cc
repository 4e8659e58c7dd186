#include "executor-svc/sessions/session.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "executor-svc/engine/files.h"

namespace tollbox::executor {
namespace {

using sandbox::v1::ReadCommandResponse;

// Longer than a capture can take.
constexpr absl::Duration kReservationTime = absl::Minutes(3);
constexpr size_t kMaxCommands = 16;
// A gateway that lives reads again within milliseconds.
constexpr absl::Duration kCollectionTime = absl::Seconds(10);
// Of ended commands, counting those of the background apart.
constexpr size_t kMaxRemembered = 64;
constexpr size_t kMaxRememberedBytes = 8 << 20;

}  // namespace

Session::Session(std::string id, Booted booted, Scope& scope, Metrics& metrics)
    : id_(std::move(id)),
      options_(booted.options),
      guest_(std::move(booted.guest)),
      scope_(scope),
      metrics_(metrics),
      reservations_{{id_, {.lapses_at = kReservationTime}}} {
  guest_->ExpireIn(kReservationTime).IgnoreError();
}

Task<> Session::Run() {
  metrics_.sessions.Increment();
  log::Info("session opened", {{"session_id", id_}, {"launcher", guest_->isolation().launcher()}});
  const SessionEnd cause = (co_await guest_->AwaitGone()).cause;
  metrics_.sessions.Decrement();
  metrics_.sessions_ended[cause].Increment();
  if (cause == SessionEnd::kLost) {
    log::Warning("a session is lost", {{"session_id", id_}, {"cause", guest_->Check()}});
  }
  log::Info("session ended", {{"session_id", id_}});
  gone_.Set();
}

absl::Status Session::Check() const {
  ABSL_RETURN_IF_ERROR(guest_->Check());
  const absl::MutexLock lock(mutex_);
  return clock_.Elapsed() < expires_at_ ? absl::OkStatus() : SessionEnded();
}

bool Session::HoldsPlace(const Command& command) const {
  if (!command.ended) return true;
  return !command.background && !command.collected &&
         clock_.Elapsed() < command.ended_at + kCollectionTime;
}

void Session::ForgetOldest(bool background) {
  size_t count = 0, bytes = 0;
  commands_.remove_if([&](const Command& old) {
    if (old.background != background || HoldsPlace(old)) return false;
    bytes += guest_->KeptBytes(old.process);
    if (++count == 1 || (count <= kMaxRemembered && bytes <= kMaxRememberedBytes)) return false;
    guest_->Forget(old.process);
    return true;
  });
}

absl::Status Session::CheckRoom(const std::string& job_id) const {
  const size_t reserved = std::ranges::count_if(reservations_, [&](const auto& entry) {
    return entry.second.for_command && entry.first != job_id &&
           clock_.Elapsed() < entry.second.lapses_at;
  });
  const size_t held = std::ranges::count_if(commands_, std::bind_front(&Session::HoldsPlace, this));
  if (held + reserved < kMaxCommands) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "A session runs at most ", kMaxCommands, " commands at once. Wait for one, or kill one."));
}

absl::Status Session::UpdateExpiry() {
  const absl::Duration now = clock_.Elapsed();
  std::erase_if(reservations_, [&](const auto& entry) { return entry.second.lapses_at <= now; });
  absl::Duration until = expires_at_;
  for (const Reservation& reservation : reservations_ | std::views::values) {
    until = std::max(until, reservation.lapses_at);
  }
  for (const Command& command : commands_) {
    if (!command.ended && !command.background) until = absl::InfiniteDuration();
  }
  return guest_->ExpireIn(until - now);
}

absl::Status Session::Reserve(const std::string& job_id, bool for_command) {
  // Under cgroups v1, nothing announces a kill for the whole machine's lack of memory.
  ABSL_RETURN_IF_ERROR(guest_->Measure().status());
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(guest_->Check());
  if (clock_.Elapsed() >= expires_at_ && !reservations_.contains(job_id)) return SessionEnded();
  if (for_command && !std::ranges::contains(commands_, job_id, &Command::job_id)) {
    ABSL_RETURN_IF_ERROR(CheckRoom(job_id));
  }
  reservations_[job_id] = {clock_.Elapsed() + kReservationTime, for_command};
  return UpdateExpiry();
}

absl::Status Session::Release(const std::string& job_id, absl::Duration ttl) {
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(guest_->Check());
  reservations_.erase(job_id);
  expires_at_ = std::max(expires_at_, clock_.Elapsed() + ttl);
  return UpdateExpiry();
}

Task<> Session::Close() {
  guest_->Close();
  co_await gone_.Wait();
}

absl::Status Session::Start(const sandbox::v1::StartCommandRequest& request) {
  const job::v1::Job& job = request.job();
  ABSL_ASSIGN_OR_RETURN(guest::Start start, StartFor(job.command(), options_));
  start.kept = true;
  Command command = {.job_id = request.job_id(), .background = request.background()};
  *command.job.mutable_limits() = job.limits();
  *command.job.mutable_command()->mutable_artifact_paths() = job.command().artifact_paths();
  {
    const absl::MutexLock lock(mutex_);
    const bool reserved = reservations_.erase(command.job_id) > 0;
    if (std::ranges::contains(commands_, command.job_id, &Command::job_id)) {
      UpdateExpiry().IgnoreError();
      return absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(guest_->Check());
    if (!reserved && clock_.Elapsed() >= expires_at_) return SessionEnded();
    ABSL_RETURN_IF_ERROR(CheckRoom(command.job_id));
    // Its place may be that of a command whose output is not yet counted.
    ForgetOldest(/*background=*/false);
    const auto keep = command.background ? Transcript::Keep::kLatest : Transcript::Keep::kFirst;
    ABSL_ASSIGN_OR_RETURN(
        command.process,
        guest_->Start(start, Assignment{job.limits(), InputFor(job.command()), keep}));
    commands_.push_front(command);
    UpdateExpiry().IgnoreError();
  }
  scope_.Spawn(Follow(shared_from_this(), std::move(command)));
  return absl::OkStatus();
}

Task<> Session::Follow(std::shared_ptr<Session> self, Command command) {
  Guest& guest = self->guest();
  if (const auto read = co_await guest.Read(command.process, {.from = {INT64_MAX, INT64_MAX}});
      read.ok()) {
    const job::v1::Outcome& outcome = read->outcome();
    self->metrics_.commands[outcome.limit_exceeded()].Increment();
    log::Info("command finished", {{"job_id", command.job_id},
                                   {"exit_code", outcome.exit_code()},
                                   {"limit", job::v1::Limit_Name(outcome.limit_exceeded())}});
  }
  const absl::MutexLock lock(self->mutex_);
  std::list<Command>& commands = self->commands_;
  commands.splice(commands.begin(), commands,
                  std::ranges::find(commands, command.process, &Command::process));
  commands.front().ended = true;
  commands.front().ended_at = self->clock_.Elapsed();
  self->ForgetOldest(command.background);
  self->UpdateExpiry().IgnoreError();
}

std::optional<Session::Command> Session::Find(const std::string& job_id) const {
  const absl::MutexLock lock(mutex_);
  const auto found = std::ranges::find(commands_, job_id, &Command::job_id);
  return found == commands_.end() ? std::nullopt : std::optional(*found);
}

Task<absl::StatusOr<ReadCommandResponse>> Session::Read(
    const sandbox::v1::ReadCommandRequest& request, std::stop_token cancelled) {
  const std::optional<Command> command = Find(request.command_id());
  if (!command) {
    co_return absl::NotFoundError(
        "This session has no command with that id. Only the latest that have ended are kept.");
  }
  if (request.kill()) guest_->Kill(command->process);
  CO_ASSIGN_OR_RETURN(
      ReadCommandResponse response,
      co_await guest_->Read(command->process, {{request.stdout_offset(), request.stderr_offset()},
                                               rpc::FromProto(request.wait()),
                                               request.wake_on_output(),
                                               std::move(cancelled)}));
  if (response.ended() && request.collect_artifacts()) {
    co_await workspace::CollectArtifacts(*guest_, command->job, *response.mutable_outcome());
    const absl::MutexLock lock(mutex_);
    const auto found = std::ranges::find(commands_, command->process, &Command::process);
    if (found != commands_.end()) found->collected = true;
  }
  co_return response;
}

void Session::Kill(const std::string& job_id) {
  if (const auto command = Find(job_id)) guest_->Kill(command->process, kOperatorNotice);
}

absl::Duration Session::TimeOwed() const {
  const absl::MutexLock lock(mutex_);
  return absl::IsDataLoss(guest_->Check()) ? expires_at_ - clock_.Elapsed() : absl::ZeroDuration();
}

}  // namespace tollbox::executor
