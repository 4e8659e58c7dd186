#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>
#include <stop_token>

#include "executor-svc/pool/booted.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// Hears a command's output as it is written, in pieces that end between characters. The first call
// has none, and says that the command has started. The command does not wait for it.
using OutputListener = std::function<Task<>(std::string_view out, std::string_view err)>;

// A one-shot job: a command in a sandbox of its own, with its files in place. All that could refuse
// the job has been done, and none of the caller's code has run. Dropping it ends the sandbox.
class StagedJob {
 public:
  // InvalidArgument, in words for the caller: it cannot start as written. Any other is our fault.
  // REQUIRES: ValidateCommand accepts it, and it has the shape that `booted` was started in.
  static Task<absl::StatusOr<StagedJob>> Stage(Booted booted, job::v1::Job job);

  // Runs it, collects its artifacts and kills its sandbox. Call it once. If `killed` is stopped,
  // the operator has ended the command, and that is its outcome. Cancelled: `cancelled` was
  // stopped. Any other error is our fault.
  Task<absl::StatusOr<job::v1::Outcome>> Run(std::stop_token cancelled, std::stop_token killed = {},
                                             OutputListener listener = {});
  // Gives whether the sandbox is known to be gone.
  Task<bool> AwaitDestroyed() const;

  const job::v1::Job& job() const { return job_; }
  // The runtime has turned the code down, and Run will only say so.
  bool rejected() const { return rejection_.has_value(); }

 private:
  Task<absl::Status> Prepare();
  Task<absl::Status> CheckPythonCode();
  Task<absl::Status> StartBrowser();
  void Reject(std::string_view report);
  absl::StatusOr<Guest::ProcessId> StartCommand();
  Task<absl::StatusOr<job::v1::Outcome>> AwaitOutcome(Guest::ProcessId id,
                                                      std::stop_token cancelled,
                                                      std::stop_token killed);
  Task<> Follow(Guest::ProcessId id, const OutputListener& listener);

  job::v1::Job job_;
  Booted booted_;
  std::optional<job::v1::Outcome> rejection_;
};

// Whether the launcher can run a small job in the image. Blocks. The error names the cure.
absl::Status Probe(Launcher& launcher, const Image& image);

}  // namespace tollbox::executor
