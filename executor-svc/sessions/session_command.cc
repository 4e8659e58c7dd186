#include "executor-svc/sessions/session_command.h"

#include <csignal>

#include "common/rpc/time.h"

namespace tollbox::executor {
namespace {

using guest::Type;
using enum job::v1::Limit;

constexpr int kTimedOutCode = 124;
constexpr int kKilledCode = 128 + SIGKILL;

Transcript TranscriptFor(const sandbox::v1::StartCommandRequest& request) {
  return {request.background() ? Transcript::Keep::kLatest : Transcript::Keep::kFirst,
          static_cast<size_t>(request.job().limits().kept_output_bytes())};
}

}  // namespace

SessionCommand::SessionCommand(Channel& init, const guest::Start& start,
                               const sandbox::v1::StartCommandRequest& request,
                               absl::Duration cpu_time)
    : init_(init),
      job_id_(request.job_id()),
      frame_id_(init.NewId()),
      background_(request.background()),
      earlier_cpu_time_(cpu_time),
      input_(request.job().command().standard_input()),
      stdout_(TranscriptFor(request)),
      stderr_(TranscriptFor(request)) {
  *job_.mutable_limits() = request.job().limits();
  *job_.mutable_command()->mutable_artifact_paths() = request.job().command().artifact_paths();
  init_.Send({Type::kStart, frame_id_, start.Encode()});
  SendInput();
}

void SessionCommand::Handle(const guest::Frame& frame) {
  if (frame.type == Type::kStdinTaken) SendInput();
  if (frame.type != Type::kStdout && frame.type != Type::kStderr) return;
  // What it left running may go on writing. That is dropped, and still counts.
  if (!ended_) (frame.type == Type::kStdout ? stdout_ : stderr_).Append(frame.payload);
  written_bytes_ += std::ssize(frame.payload);
  if (written_bytes_ > job_.limits().output_bytes()) Stop(LIMIT_OUTPUT);
}

// One piece at a time, so that input which is not read takes none of the session's memory.
void SessionCommand::SendInput() {
  if (input_closed_) return;
  input_closed_ = input_.empty();
  init_.Send({Type::kStdin, frame_id_, input_.substr(0, guest::kChunkBytes)});
  input_.erase(0, guest::kChunkBytes);
}

absl::Duration SessionCommand::EnforceTimeout() {
  const absl::Duration left = rpc::FromProto(job_.limits().wall_time()) - running_.Elapsed();
  if (left > absl::ZeroDuration()) return left;
  Stop(LIMIT_WALL_TIME);
  return absl::InfiniteDuration();
}

void SessionCommand::Stop(job::v1::Limit limit) {
  if (stopped_at_) return;
  stopped_at_ = running_.Elapsed();
  if (!ended_) outcome_.set_limit_exceeded(limit);
  init_.Send({.type = Type::kKill, .id = frame_id_});
}

absl::Duration SessionCommand::Overdue() const {
  return stopped_at_ && !ended_ ? running_.Elapsed() - *stopped_at_ : absl::ZeroDuration();
}

void SessionCommand::Finish(std::optional<guest::Exited> exited, job::v1::Limit strained,
                            absl::Duration cpu_time) {
  if (std::exchange(ended_, true)) return;
  input_ = std::string();
  *outcome_.mutable_wall_time() = rpc::ToProto(running_.Elapsed());
  *outcome_.mutable_cpu_time() = rpc::ToProto(cpu_time - earlier_cpu_time_);
  outcome_.set_sandbox_destroyed(!exited);

  const bool by_itself = exited && !exited->out_of_tasks && !stopped_at_;
  outcome_.set_exit_code(by_itself ? static_cast<int>(exited->code) : kKilledCode);
  if (outcome_.limit_exceeded() == LIMIT_WALL_TIME) outcome_.set_exit_code(kTimedOutCode);
  if (stopped_at_ || outcome_.exit_code() == 0) return;
  if (exited && exited->out_of_tasks) {
    outcome_.set_limit_exceeded(LIMIT_PROCESSES);
  } else if (strained != LIMIT_UNSPECIFIED) {
    outcome_.set_limit_exceeded(strained);
  } else if (exited && exited->disk_full) {
    outcome_.set_limit_exceeded(LIMIT_DISK);
  }
}

sandbox::v1::ReadCommandResponse SessionCommand::Read(int64_t stdout_offset,
                                                      int64_t stderr_offset) const {
  sandbox::v1::ReadCommandResponse response;
  response.set_ended(ended_);
  job::v1::Outcome& outcome = *response.mutable_outcome();
  if (ended_) outcome = outcome_;
  const Transcript::Excerpt out = stdout_.Read(stdout_offset, ended_);
  outcome.set_standard_output(out.bytes);
  outcome.set_standard_output_truncated(out.truncated);
  response.set_stdout_offset(out.end);
  const Transcript::Excerpt err = stderr_.Read(stderr_offset, ended_);
  outcome.set_standard_error(err.bytes);
  outcome.set_standard_error_truncated(err.truncated);
  response.set_stderr_offset(err.end);
  return response;
}

bool SessionCommand::HasOutputPast(int64_t stdout_offset, int64_t stderr_offset) const {
  return !stdout_.Read(stdout_offset, ended_).bytes.empty() ||
         !stderr_.Read(stderr_offset, ended_).bytes.empty();
}

}  // namespace tollbox::executor
