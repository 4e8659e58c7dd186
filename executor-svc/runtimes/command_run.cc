#include "executor-svc/runtimes/command_run.h"

#include <absl/status/status_macros.h>

#include <algorithm>
#include <csignal>

#include "common/rpc/time.h"
#include "executor-svc/runtimes/program.h"
#include "executor-svc/stopwatch.h"

namespace tollbox::executor {
namespace {

using guest::Type;
using job::v1::Limit;
using enum job::v1::Limit;

constexpr absl::Duration kMeasureInterval = absl::Milliseconds(20);
// How long the init has to hand over the last output of a command that was stopped.
constexpr absl::Duration kStopGrace = absl::Seconds(2);
constexpr int kTimedOutCode = 124;
constexpr int kKilledCode = 128 + SIGKILL;
constexpr std::string_view kKilledNotice = "tollbox: the operator ended this job\n";

Limit ExhaustedResource(const Usage& usage) {
  if (usage.out_of_memory) return LIMIT_MEMORY;
  return usage.out_of_tasks ? LIMIT_PROCESSES : LIMIT_UNSPECIFIED;
}

// Follows one command from its start to its end.
class Supervisor {
 public:
  Supervisor(Sandbox& sandbox, uint32_t id, std::string_view input, const job::v1::Limits& limits,
             absl::Duration earlier_cpu_time)
      : sandbox_(sandbox),
        id_(id),
        limits_(limits),
        earlier_cpu_time_(earlier_cpu_time),
        input_(input) {}

  absl::StatusOr<job::v1::Outcome> Run(const std::stop_token& cancelled,
                                       const std::stop_token& killed) {
    SendInput();
    while (!exited_ && running_.Elapsed() < give_up_at_) {
      if (cancelled.stop_requested()) return absl::CancelledError("the job was cancelled");
      if (killed.stop_requested() && !stopping()) {
        killed_ = true;
        Stop();
      }
      ABSL_RETURN_IF_ERROR(EnforceLimits());
      const absl::StatusOr<std::optional<guest::Frame>> frame =
          sandbox_.init().Receive(next_check_at_ - running_.Elapsed());
      if (!frame.ok()) break;
      if (*frame && (*frame)->id == id_) Handle(**frame);
    }
    return Finish();
  }

 private:
  void Handle(const guest::Frame& frame) {
    if (frame.type == Type::kStdout) {
      if (!Keep(frame.payload, *outcome_.mutable_standard_output())) {
        outcome_.set_standard_output_truncated(true);
      }
    } else if (frame.type == Type::kStderr) {
      if (!Keep(frame.payload, *outcome_.mutable_standard_error())) {
        outcome_.set_standard_error_truncated(true);
      }
    } else if (frame.type == Type::kStdinTaken) {
      SendInput();
    } else if (frame.type == Type::kExited) {
      exited_ = guest::Exited::Decode(frame.payload);
      if (exited_ && exited_->out_of_tasks) StopFor(LIMIT_PROCESSES);
    }
  }

  // One piece at a time, so that input which is not read takes none of the job's memory.
  void SendInput() {
    if (input_closed_) return;
    const std::string_view chunk = input_.substr(0, guest::kChunkBytes);
    input_.remove_prefix(chunk.size());
    if (!chunk.empty()) sandbox_.init().Send({Type::kStdin, id_, std::string(chunk)});
    input_closed_ = input_.empty();
    if (input_closed_) sandbox_.init().Send({.type = Type::kStdin, .id = id_});
  }

  // Returns whether all of it was kept.
  bool Keep(std::string_view bytes, std::string& stream) {
    const int64_t room = std::min(limits_.kept_output_bytes() - std::ssize(stream),
                                  std::max<int64_t>(limits_.output_bytes() - written_bytes_, 0));
    stream += bytes.substr(0, room);
    written_bytes_ += std::ssize(bytes);
    if (written_bytes_ > limits_.output_bytes()) StopFor(LIMIT_OUTPUT);
    return std::ssize(bytes) <= room;
  }

  absl::Status EnforceLimits() {
    const absl::Duration now = running_.Elapsed();
    if (now < next_check_at_) return absl::OkStatus();
    next_check_at_ = now + kMeasureInterval;
    ABSL_ASSIGN_OR_RETURN(const Usage usage, sandbox_.Measure());
    StopFor(ExhaustedResource(usage));
    if (usage.cpu_time - earlier_cpu_time_ > rpc::FromProto(limits_.cpu_time())) StopFor(LIMIT_CPU);
    if (now >= rpc::FromProto(limits_.wall_time())) StopFor(LIMIT_WALL_TIME);
    return absl::OkStatus();
  }

  bool stopping() const { return give_up_at_ != absl::InfiniteDuration(); }

  // The first limit is the one reported.
  void StopFor(Limit limit) {
    if (limit == LIMIT_UNSPECIFIED || stopping()) return;
    outcome_.set_limit_exceeded(limit);
    Stop();
  }

  void Stop() {
    give_up_at_ = running_.Elapsed() + kStopGrace;
    sandbox_.init().Send({.type = Type::kKill, .id = guest::kEverything});
  }

  absl::StatusOr<job::v1::Outcome> Finish() {
    *outcome_.mutable_wall_time() = rpc::ToProto(running_.Elapsed());
    ABSL_ASSIGN_OR_RETURN(const Usage usage, sandbox_.Measure());
    *outcome_.mutable_cpu_time() = rpc::ToProto(usage.cpu_time - earlier_cpu_time_);
    // A shell may outlive the child that hit a limit, and exit before the next check.
    StopFor(ExhaustedResource(usage));

    if (killed_) *outcome_.mutable_standard_error() += kKilledNotice;
    if (outcome_.limit_exceeded() == LIMIT_WALL_TIME) {
      outcome_.set_exit_code(kTimedOutCode);
    } else if (stopping() || !exited_) {
      outcome_.set_exit_code(kKilledCode);
    } else {
      outcome_.set_exit_code(static_cast<int>(exited_->code));
      if (exited_->code != 0 && exited_->disk_full) outcome_.set_limit_exceeded(LIMIT_DISK);
    }
    return std::move(outcome_);
  }

  Sandbox& sandbox_;
  const uint32_t id_;
  const job::v1::Limits& limits_;
  const absl::Duration earlier_cpu_time_;
  const Stopwatch running_;
  absl::Duration next_check_at_ = kMeasureInterval;
  absl::Duration give_up_at_ = absl::InfiniteDuration();
  std::string_view input_;
  bool input_closed_ = false;
  bool killed_ = false;
  int64_t written_bytes_ = 0;
  std::optional<guest::Exited> exited_;
  job::v1::Outcome outcome_;
};

}  // namespace

absl::StatusOr<job::v1::Outcome> RunCommand(Sandbox& sandbox, std::optional<uint32_t> runtime,
                                            const job::v1::Job& job, bool network,
                                            const std::stop_token& cancelled,
                                            const std::stop_token& killed) {
  if (cancelled.stop_requested()) return absl::CancelledError("the job was cancelled");
  ABSL_ASSIGN_OR_RETURN(const Usage before, sandbox.Measure());
  if (runtime && !IsWaiting(sandbox)) {
    return absl::UnavailableError("the runtime ended before it was given its job");
  }
  if (!runtime) {
    ABSL_ASSIGN_OR_RETURN(runtime,
                          StartProgram(sandbox, job.command(), Allowance::For(job, network)));
  }
  const std::string input = InputFor(job.command());
  return Supervisor(sandbox, *runtime, input, job.limits(), before.cpu_time).Run(cancelled, killed);
}

}  // namespace tollbox::executor
