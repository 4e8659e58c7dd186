#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/async/latch.h"
#include "executor-svc/engine/transcript.h"
#include "executor-svc/launchers/channel.h"
#include "executor-svc/telemetry/stopwatch.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::executor {

// What a job gives a process. A runtime starts before its job, and gets this later.
struct Assignment {
  job::v1::Limits limits;
  // All of its standard input, or the rest.
  std::string input;
  Transcript::Keep keep = Transcript::Keep::kFirstBytes;
  // More input may follow, until CloseInput.
  bool input_stays_open = false;
};

// How much of each stream a reader has had.
struct OutputOffsets {
  int64_t out = 0, err = 0;
};

struct Reading {
  OutputOffsets from;
  // Of each stream.
  size_t max_bytes = SIZE_MAX;
  // With the outcome, what it wrote to descriptor 3.
  bool with_results = false;
};

// The executor's record of one process in a sandbox: its input, output, own limits and outcome. Its
// memory is bounded whatever the init says. The Guest that owns it does all the locking.
//
// An exclusive process has the sandbox to itself. All that the sandbox uses is then its own, and
// stopping it stops everything. Any other shares the sandbox, and the init tracks its descendants.
class Process {
 public:
  // Sends the start. It adds to `news` each latch that its owner is to set.
  Process(Channel& init, const guest::Start& start, std::vector<Latch>& news);

  // Starts its clocks, and forgets its output so far. `cpu_time` is what the sandbox has used.
  void Assign(Assignment assignment, absl::Duration cpu_time);
  void AddInput(std::string_view bytes);
  void CloseInput();
  // For a paced one: discards its output up to there, and lets as much more come as it may keep.
  void Acknowledge(int64_t offset);
  // For one that keeps its latest output: a reader has had this much of both streams together. The
  // process waits rather than get far ahead of that, until the reader has been silent for a while.
  void Pace(int64_t read_bytes);
  // Its wall time does not pass while it is suspended.
  void SetSuspended(bool suspended);

  // Takes any of its frames but kExited.
  void Handle(const guest::Frame& frame);
  // Stops it if it has used up either of its times, and gives the soonest that it could.
  absl::Duration EnforceTimes(absl::Duration cpu_time);
  // These two end every process that it started, even if it has ended itself. The first cause is
  // reported: `limit` in the outcome, and `notice` at the end of standard error.
  // SIGTERM, and SIGKILL after a grace.
  void Terminate(job::v1::Limit limit);
  // SIGKILL at once, even during that grace.
  void Kill(job::v1::Limit limit, std::string_view notice = "");
  // `exited` is absent if the sandbox went first. `shared` is a limit that the sandbox just met.
  void Finish(std::optional<guest::Exited> exited, job::v1::Limit shared, absl::Duration cpu_time);
  // Ends it with no outcome, by our fault.
  void Fail(absl::Status fault);

  absl::StatusOr<sandbox::v1::ReadCommandResponse> Read(const Reading& reading) const;
  // What to wait on for its end, or with `on_output` also for output past `from`. Nothing, if that
  // has come.
  std::optional<Latch> NextChange(OutputOffsets from, bool on_output) const;

  // What to wait on until its input has all been sent. Nothing, if it has.
  std::optional<Latch> NextInputRoom() const;

  uint32_t id() const { return id_; }
  bool exclusive() const { return exclusive_; }
  bool paced() const { return paced_; }
  bool ended() const { return ended_; }
  // It has its job, and has not ended.
  bool working() const { return limits_ && !ended_; }
  size_t kept_bytes() const { return stdout_.size() + stderr_.size() + results_.size(); }
  size_t unsent_input_bytes() const { return input_.size() - input_sent_; }
  // How long it has outlived its SIGKILL: negative during its grace, and absent unless stopped.
  std::optional<absl::Duration> Overdue() const;

 private:
  absl::Duration Elapsed() const {
    return suspended_at_.value_or(running_.Elapsed()) - suspended_for_;
  }
  void SendInput();
  void NoteStop(job::v1::Limit limit, std::string_view notice);
  void Record(std::string_view bytes, Transcript& stream);
  void End();

  Channel& init_;
  std::vector<Latch>& news_;
  const uint32_t id_;
  const bool exclusive_;
  const bool paced_;
  const size_t input_piece_bytes_;
  std::optional<job::v1::Limits> limits_;
  absl::Duration earlier_cpu_time_;
  Stopwatch running_;
  std::optional<absl::Duration> suspended_at_;
  absl::Duration suspended_for_;

  std::string input_;
  size_t input_sent_ = 0;
  bool awaiting_input_taken_ = false, input_is_whole_ = false, input_closed_ = false;

  Transcript stdout_{Transcript::Keep::kFirst, guest::kChunkBytes};
  Transcript stderr_{Transcript::Keep::kFirst, guest::kChunkBytes};
  Transcript results_{Transcript::Keep::kFirst, 0};
  int64_t written_bytes_ = 0;
  // When its output stops waiting for its reader.
  absl::Duration reader_due_at_ = absl::InfiniteDuration();

  bool started_ = false, ended_ = false;
  // Present once it has been stopped.
  std::optional<absl::Duration> kill_at_;
  bool killed_ = false;
  std::string notice_;
  job::v1::Outcome outcome_;
  absl::Status fault_;
  Latch on_output_, on_input_sent_;
  const Latch on_end_;
};

}  // namespace tollbox::executor
