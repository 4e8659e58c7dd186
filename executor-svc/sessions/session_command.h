#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

#include "executor-svc/launchers/channel.h"
#include "executor-svc/launchers/meter.h"
#include "executor-svc/sessions/transcript.h"
#include "executor-svc/stopwatch.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::executor {

// One command in a session: its input, its output, its own limits and its outcome. Its memory is
// bounded whatever the init says. For one thread at a time.
class SessionCommand {
 public:
  // Sends the start. `cpu_time` is what the session has used so far.
  SessionCommand(Channel& init, const guest::Start& start,
                 const sandbox::v1::StartCommandRequest& request, absl::Duration cpu_time);

  // Takes any of its frames but the last.
  void Handle(const guest::Frame& frame);
  // Stops it if its time is up, and gives the time until then.
  absl::Duration EnforceTimeout();
  // Ends every process that it started, even if it has ended itself. The first limit is reported.
  void Stop(job::v1::Limit limit);
  // `exited` is absent if the sandbox went first. `strained` is a limit that the session just met.
  void Finish(std::optional<guest::Exited> exited, job::v1::Limit strained,
              absl::Duration cpu_time);

  sandbox::v1::ReadCommandResponse Read(int64_t stdout_offset, int64_t stderr_offset) const;
  bool HasOutputPast(int64_t stdout_offset, int64_t stderr_offset) const;

  const std::string& job_id() const { return job_id_; }
  uint32_t frame_id() const { return frame_id_; }
  bool background() const { return background_; }
  const job::v1::Job& job() const { return job_; }
  bool ended() const { return ended_; }
  size_t kept_bytes() const { return stdout_.size() + stderr_.size(); }
  // How long it has outlived being stopped.
  absl::Duration Overdue() const;

 private:
  void SendInput();

  Channel& init_;
  const std::string job_id_;
  const uint32_t frame_id_;
  const bool background_;
  // Its limits and artifact paths.
  job::v1::Job job_;
  const absl::Duration earlier_cpu_time_;
  const Stopwatch running_;
  std::string input_;
  bool input_closed_ = false;
  Transcript stdout_, stderr_;
  int64_t written_bytes_ = 0;
  std::optional<absl::Duration> stopped_at_;
  bool ended_ = false;
  job::v1::Outcome outcome_;
};

}  // namespace tollbox::executor
