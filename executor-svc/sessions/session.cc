#include "executor-svc/sessions/session.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "common/rpc/time.h"
#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

using sandbox::v1::ReadCommandResponse;

// Longer than a capture can take.
constexpr absl::Duration kReservationTime = absl::Minutes(3);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(30);
constexpr absl::Duration kCancelInterval = absl::Milliseconds(500);
constexpr size_t kMaxCommands = 16;
constexpr size_t kMaxQuestions = 64;
// So that a flood of output does not keep the lock, or hold up the limits.
constexpr int kFramesPerTurn = 16;

}  // namespace

absl::Status NoSession() { return absl::FailedPreconditionError("The session has ended."); }

Session::Session(std::string id, const Shape& shape, Booted booted, Metrics& metrics)
    : id_(std::move(id)),
      allowance_(shape.allowance),
      metrics_(metrics),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      booted_(std::move(booted)),
      commands_(*booted_.sandbox, metrics),
      reservations_{{id_, {.lapses_at = kReservationTime}}} {
  isolation_.set_launcher(shape.launcher->name());
  isolation_.set_image_digest(shape.image->digest);
  isolation_.set_network(allowance_.network);
  metrics_.sessions.Increment();
  listener_ = std::jthread([this] { Listen(); });
}

Session::~Session() { BeginToClose(); }

absl::Status Session::CheckAlive() const { return ending_ ? end_status_ : absl::OkStatus(); }

absl::Status Session::Check() const {
  const std::scoped_lock lock(mutex_);
  return ending_ || clock_.Elapsed() < expires_at_ ? CheckAlive() : NoSession();
}

absl::Status Session::CheckRoom(const std::string& job_id) const {
  const size_t reserved = std::ranges::count_if(reservations_, [&](const auto& entry) {
    return entry.second.for_command && entry.first != job_id;
  });
  if (commands_.CountRunning() + reserved < kMaxCommands) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "A session runs at most ", kMaxCommands, " commands at once. Wait for one, or kill one."));
}

absl::Status Session::Reserve(const std::string& job_id, bool for_command) {
  const std::scoped_lock lock(mutex_);
  ABSL_RETURN_IF_ERROR(CheckAlive());
  if (clock_.Elapsed() >= expires_at_ && !reservations_.contains(job_id)) return NoSession();
  if (for_command && !commands_.Find(job_id)) ABSL_RETURN_IF_ERROR(CheckRoom(job_id));
  reservations_[job_id] = {clock_.Elapsed() + kReservationTime, for_command};
  return absl::OkStatus();
}

absl::Status Session::Release(const std::string& job_id, absl::Duration ttl) {
  const std::scoped_lock lock(mutex_);
  ABSL_RETURN_IF_ERROR(CheckAlive());
  reservations_.erase(job_id);
  expires_at_ = std::max(expires_at_, clock_.Elapsed() + ttl);
  Wake();
  return absl::OkStatus();
}

void Session::BeginToClose() {
  const std::scoped_lock lock(mutex_);
  if (!ending_) ending_ = SessionEnd::kClosed;
  Wake();
}

Task<> Session::Close() {
  BeginToClose();
  co_await gone_.Wait();
}

absl::Status Session::Start(const sandbox::v1::StartCommandRequest& request) {
  ABSL_ASSIGN_OR_RETURN(guest::Start start, StartFor(request.job().command(), allowance_));
  start.kept = true;
  const std::scoped_lock lock(mutex_);
  const bool reserved = reservations_.erase(request.job_id()) > 0;
  if (commands_.Find(request.job_id())) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckAlive());
  if (!reserved && clock_.Elapsed() >= expires_at_) return NoSession();
  ABSL_RETURN_IF_ERROR(CheckRoom(request.job_id()));
  commands_.Start(start, request);
  Wake();
  return absl::OkStatus();
}

Task<absl::StatusOr<ReadCommandResponse>> Session::Read(
    const sandbox::v1::ReadCommandRequest& request, job::v1::Job& job, std::stop_token cancelled) {
  const absl::Duration give_up_at = clock_.Elapsed() + rpc::FromProto(request.wait());
  const int64_t out = request.stdout_offset(), err = request.stderr_offset();
  std::unique_lock lock(mutex_);
  const std::shared_ptr<SessionCommand> command = commands_.Find(request.command_id());
  if (!command) {
    co_return absl::NotFoundError(
        "This session has no command with that id. Only the latest that have ended are kept.");
  }
  if (request.kill() && !ending_) {
    command->Stop(job::v1::LIMIT_UNSPECIFIED);
    Wake();
  }
  while (!command->ended() && !gone_at_ && clock_.Elapsed() < give_up_at &&
         !cancelled.stop_requested() &&
         !(request.wake_on_output() && command->HasOutputPast(out, err))) {
    const Latch changed = changed_;
    lock.unlock();
    co_await changed.WaitFor(std::min(give_up_at - clock_.Elapsed(), kCancelInterval));
    lock.lock();
  }
  if (gone_at_ && !command->ended()) co_return end_status_;
  job = command->job();
  ReadCommandResponse response = command->Read(out, err);
  *response.mutable_outcome()->mutable_isolation() = isolation_;
  lock.unlock();
  co_return response;
}

bool Session::HasStarted(const std::string& job_id) const {
  const std::scoped_lock lock(mutex_);
  return commands_.Find(job_id) != nullptr;
}

Task<absl::StatusOr<guest::Frame>> Session::Ask(guest::Type type, std::string payload) {
  Question question;
  std::unique_lock lock(mutex_);
  CO_RETURN_IF_ERROR(CheckAlive());
  if (questions_.size() >= kMaxQuestions) {
    co_return absl::ResourceExhaustedError("Too many of this session's files are on the move.");
  }
  Channel& init = booted_.sandbox->init();
  const uint32_t id = init.NewId();
  questions_[id] = &question;
  init.Send({type, id, std::move(payload)});
  if ((init.Watch().events & POLLOUT) != 0) Wake();
  lock.unlock();

  co_await question.answered.WaitFor(kAnswerTimeout);
  lock.lock();
  questions_.erase(id);
  if (question.answer) co_return *std::move(question.answer);
  // An init that does not answer would let requests pile up.
  if (!ending_) ending_ = SessionEnd::kLost;
  Wake();
  co_return end_status_;
}

std::optional<absl::Duration> Session::GoneFor() const {
  const std::scoped_lock lock(mutex_);
  return gone_at_.transform([&](absl::Duration then) { return clock_.Elapsed() - then; });
}

bool Session::IsOwedTime() const {
  const std::scoped_lock lock(mutex_);
  return absl::IsDataLoss(end_status_) && clock_.Elapsed() < expires_at_;
}

void Session::Wake() const { eventfd_write(wake_.get(), 1); }

void Session::Listen() {
  for (;;) {
    std::vector<Latch> news;
    std::unique_lock lock(mutex_);
    const absl::StatusOr<absl::Duration> wait = ending_ ? absl::ZeroDuration() : Turn(news);
    if (!wait.ok()) {
      log::Warning("a session is lost", {{"session_id", id_}, {"cause", wait.status()}});
      ending_ = SessionEnd::kLost;
      const absl::Status measured = booted_.sandbox->Measure().status();
      if (absl::IsDataLoss(measured)) end_status_ = measured;
    }
    const bool ending = ending_.has_value();
    std::array<pollfd, 2> watched = {booted_.sandbox->init().Watch(),
                                     pollfd{.fd = wake_.get(), .events = POLLIN}};
    lock.unlock();

    for (const Latch& latch : news) latch.Set();
    if (ending) return End();
    const timespec patience = absl::ToTimespec(std::max(*wait, absl::ZeroDuration()));
    ppoll(watched.data(), watched.size(), &patience, nullptr);
    eventfd_t wakes = 0;
    eventfd_read(wake_.get(), &wakes);
  }
}

absl::StatusOr<absl::Duration> Session::Turn(std::vector<Latch>& news) {
  int frames = 0;
  for (; frames < kFramesPerTurn; ++frames) {
    ABSL_ASSIGN_OR_RETURN(std::optional<guest::Frame> frame,
                          booted_.sandbox->init().Receive(absl::ZeroDuration()));
    if (!frame) break;
    if (auto asked = questions_.extract(frame->id)) {
      asked.mapped()->answer = std::move(frame);
      news.push_back(asked.mapped()->answered);
    } else {
      commands_.Handle(*frame);
    }
  }
  if (frames > 0) news.push_back(std::exchange(changed_, Latch()));
  ABSL_ASSIGN_OR_RETURN(absl::Duration wait, commands_.Enforce());

  const absl::Duration now = clock_.Elapsed();
  std::erase_if(reservations_, [&](const auto& entry) { return entry.second.lapses_at <= now; });
  if (now < expires_at_) {
    wait = std::min(wait, expires_at_ - now);
  } else if (reservations_.empty() && !commands_.HasForeground()) {
    ending_ = SessionEnd::kExpired;
  }
  return frames == kFramesPerTurn ? absl::ZeroDuration() : wait;
}

void Session::End() {
  std::unique_lock lock(mutex_);
  if (!absl::IsDataLoss(end_status_)) commands_.FinishAll();
  std::vector<Latch> news = {changed_, gone_};
  for (const auto& [id, question] : questions_) news.push_back(question->answered);
  std::optional<Booted> booted = std::move(booted_);
  const SessionEnd ending = *ending_;
  lock.unlock();

  booted.reset();
  metrics_.sessions.Decrement();
  metrics_.sessions_ended[ending].Increment();
  log::Info("session ended", {{"session_id", id_}});
  lock.lock();
  gone_at_ = clock_.Elapsed();
  lock.unlock();
  for (const Latch& latch : news) latch.Set();
}

}  // namespace tollbox::executor
