#include "executor-svc/engine/process.h"

#include <absl/status/status_macros.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/rpc/time.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

using guest::Type;
using enum job::v1::Limit;

constexpr int kTimedOutCode = 124;
constexpr int kKilledCode = 128 + SIGKILL;
constexpr absl::Duration kGrace = absl::Milliseconds(guest::kGraceMs);
constexpr absl::Duration kReaderPatience = absl::Seconds(10);
// A process that idles just short of its CPU limit is looked at no more often than this.
constexpr absl::Duration kLeastCpuWait = absl::Milliseconds(20);

}  // namespace

Process::Process(Channel& init, const guest::Start& start, std::vector<Latch>& news)
    : init_(init),
      news_(news),
      id_(init.NewId()),
      exclusive_(!start.kept && !start.paced),
      paced_(start.paced),
      input_piece_bytes_(start.is_helper() ? guest::kFilePieceBytes : guest::kChunkBytes) {
  init_.Send({Type::kStart, id_, start.Encode()});
}

void Process::Assign(Assignment assignment, absl::Duration cpu_time) {
  limits_ = std::move(assignment.limits);
  // The init may go a chunk past its credit, and then empties the pipe of a process that has ended.
  const size_t slack = paced_ ? 2 * guest::kChunkBytes : 0;
  stdout_ = stderr_ = Transcript(assignment.keep, limits_->kept_output_bytes() + slack);
  results_ = Transcript(Transcript::Keep::kFirst, limits_->artifact_bytes());
  earlier_cpu_time_ = cpu_time;
  running_ = Stopwatch();
  input_is_whole_ = !assignment.input_stays_open;
  AddInput(assignment.input);
  if (paced_) Acknowledge(0);
}

void Process::CloseInput() {
  input_is_whole_ = true;
  SendInput();
}

void Process::Acknowledge(int64_t offset) {
  stdout_.DiscardBefore(offset);
  if (!ended_)
    init_.Send({Type::kCredit, id_, std::to_string(offset + limits_->kept_output_bytes())});
}

void Process::Pace(int64_t read_bytes) {
  reader_due_at_ = running_.Elapsed() + kReaderPatience;
  // The rest is room for what the init sends past its credit.
  init_.Send({Type::kCredit, id_, std::to_string(read_bytes + limits_->kept_output_bytes() / 4)});
}

void Process::SetSuspended(bool suspended) {
  if (suspended_at_) suspended_for_ += running_.Elapsed() - *suspended_at_;
  suspended_at_ = suspended ? std::optional(running_.Elapsed()) : std::nullopt;
}

void Process::AddInput(std::string_view bytes) {
  input_.erase(0, std::exchange(input_sent_, 0)) += bytes;
  SendInput();
}

// One piece at a time, so that input which is not read takes none of the sandbox's memory.
void Process::SendInput() {
  if (input_closed_) return;
  if (!awaiting_input_taken_ && input_sent_ < input_.size()) {
    std::string piece = input_.substr(input_sent_, input_piece_bytes_);
    input_sent_ += piece.size();
    awaiting_input_taken_ = true;
    init_.Send({Type::kStdin, id_, std::move(piece)});
  }
  if (unsent_input_bytes() > 0) return;
  news_.push_back(std::exchange(on_input_sent_, Latch()));
  input_closed_ = input_is_whole_;
  if (input_closed_) init_.Send({.type = Type::kStdin, .id = id_});
}

void Process::Handle(const guest::Frame& frame) {
  if (frame.type == Type::kStarted) started_ = true;
  if (frame.type == Type::kStdout) Record(frame.payload, stdout_);
  if (frame.type == Type::kStderr) Record(frame.payload, stderr_);
  if (frame.type == Type::kResults) Record(frame.payload, results_);
  if (frame.type == Type::kStdinTaken) {
    awaiting_input_taken_ = false;
    SendInput();
  }
  // In a shared sandbox, it is the other processes that have made the start fail.
  if (frame.type == Type::kFailed && !started_) {
    notice_ =
        "tollbox: cannot start the command: the session has no room for a process, or the working "
        "directory is gone\n";
  }
}

void Process::Record(std::string_view bytes, Transcript& stream) {
  const int64_t room = limits_ ? limits_->output_bytes() - written_bytes_ : INT64_MAX;
  if (limits_) written_bytes_ += std::ssize(bytes);
  // What it left running may go on writing. That is dropped, and still counts.
  if (!ended_) {
    stream.Append(bytes, std::max<int64_t>(room, 0));
    news_.push_back(std::exchange(on_output_, Latch()));
  }
  if (std::ssize(bytes) > room) Terminate(LIMIT_OUTPUT);
}

absl::Duration Process::EnforceTimes(absl::Duration cpu_time) {
  if (!working() || suspended_at_) return absl::InfiniteDuration();
  if (running_.Elapsed() >= reader_due_at_) {
    reader_due_at_ = absl::InfiniteDuration();
    init_.Send({Type::kCredit, id_, std::to_string(INT64_MAX)});
  }
  const absl::Duration wall_left = rpc::FromProto(limits_->wall_time()) - Elapsed();
  const absl::Duration cpu_left =
      exclusive_ ? rpc::FromProto(limits_->cpu_time()) - (cpu_time - earlier_cpu_time_)
                 : absl::InfiniteDuration();
  // Or the grace would be worth more on every further core.
  if (cpu_left < -kGrace) Kill(LIMIT_CPU);
  if (cpu_left < absl::ZeroDuration()) Terminate(LIMIT_CPU);
  if (wall_left <= absl::ZeroDuration()) Terminate(LIMIT_WALL_TIME);
  if (kill_at_) return absl::InfiniteDuration();
  static const int64_t cores = std::max(sysconf(_SC_NPROCESSORS_CONF), 1L);
  return std::min(
      {wall_left, std::max(cpu_left / cores, kLeastCpuWait), reader_due_at_ - running_.Elapsed()});
}

void Process::Terminate(job::v1::Limit limit) {
  if (kill_at_) return;
  // One of our own has nothing to clean up, and nothing may wake while its files are being saved.
  if (paced_ || suspended_at_) return Kill(limit);
  NoteStop(limit, "");
  kill_at_ = running_.Elapsed() + kGrace;
  init_.Send({.type = Type::kTerminate, .id = id_});
}

void Process::Kill(job::v1::Limit limit, std::string_view notice) {
  if (std::exchange(killed_, true)) return;
  NoteStop(limit, notice);
  kill_at_ = std::min(kill_at_.value_or(absl::InfiniteDuration()), running_.Elapsed());
  init_.Send({.type = Type::kKill, .id = exclusive_ ? guest::kEverything : id_});
}

void Process::NoteStop(job::v1::Limit limit, std::string_view notice) {
  if (kill_at_ || ended_) return;
  outcome_.set_limit_exceeded(limit);
  notice_ = notice;
}

std::optional<absl::Duration> Process::Overdue() const {
  if (!kill_at_ || ended_) return std::nullopt;
  return running_.Elapsed() - *kill_at_;
}

void Process::Finish(std::optional<guest::Exited> exited, job::v1::Limit shared,
                     absl::Duration cpu_time) {
  if (ended_) return;
  if (exclusive_ && !started_) {
    return Fail(absl::UnavailableError(exited ? "the sandbox could not start a process"
                                              : "the sandbox ended before its process started"));
  }
  End();
  stderr_.AddNotice(notice_);
  *outcome_.mutable_wall_time() = rpc::ToProto(Elapsed());
  *outcome_.mutable_cpu_time() = rpc::ToProto(cpu_time - earlier_cpu_time_);
  outcome_.set_sandbox_destroyed(!exited);

  const bool by_itself = exited && !exited->out_of_tasks && !kill_at_;
  outcome_.set_exit_code(by_itself ? static_cast<int>(exited->code) : kKilledCode);
  if (outcome_.limit_exceeded() == LIMIT_WALL_TIME) outcome_.set_exit_code(kTimedOutCode);
  if (kill_at_ || outcome_.exit_code() == 0) return;
  if (exited && exited->out_of_tasks) {
    outcome_.set_limit_exceeded(LIMIT_PROCESSES);
  } else if (shared != LIMIT_UNSPECIFIED) {
    outcome_.set_limit_exceeded(shared);
  } else if (exited && exited->disk_full) {
    outcome_.set_limit_exceeded(LIMIT_DISK);
  }
}

void Process::Fail(absl::Status fault) {
  if (ended_) return;
  fault_ = std::move(fault);
  End();
}

void Process::End() {
  ended_ = input_closed_ = true;
  input_ = std::string();
  input_sent_ = 0;
  news_.insert(news_.end(), {on_end_, on_output_, on_input_sent_});
}

absl::StatusOr<sandbox::v1::ReadCommandResponse> Process::Read(const Reading& reading) const {
  ABSL_RETURN_IF_ERROR(fault_);
  const Transcript::Excerpt out = stdout_.Read(reading.from.out, ended_, reading.max_bytes);
  const Transcript::Excerpt err = stderr_.Read(reading.from.err, ended_, reading.max_bytes);
  sandbox::v1::ReadCommandResponse response;
  response.set_ended(ended_ && !out.cut && !err.cut);
  job::v1::Outcome& outcome = *response.mutable_outcome();
  if (response.ended()) outcome = outcome_;
  if (response.ended() && reading.with_results) {
    outcome.set_tool_output_json(text::ToValidUtf8(results_.Read(0, ended_).bytes));
  }
  outcome.set_standard_output(out.bytes);
  outcome.set_standard_output_truncated(out.truncated);
  response.set_stdout_offset(out.end);
  outcome.set_standard_error(err.bytes);
  outcome.set_standard_error_truncated(err.truncated);
  response.set_stderr_offset(err.end);
  return response;
}

std::optional<Latch> Process::NextInputRoom() const {
  return unsent_input_bytes() == 0 ? std::nullopt : std::optional(on_input_sent_);
}

std::optional<Latch> Process::NextChange(OutputOffsets from, bool on_output) const {
  const bool has_output = !stdout_.Read(from.out, ended_).bytes.empty() ||
                          !stderr_.Read(from.err, ended_).bytes.empty();
  if (ended_ || (on_output && has_output)) return std::nullopt;
  return on_output ? on_output_ : on_end_;
}

}  // namespace tollbox::executor
