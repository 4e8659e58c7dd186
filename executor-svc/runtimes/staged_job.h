#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <stop_token>

#include "executor-svc/pool/booted.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// A command in a sandbox of its own, with its files in place. All that could refuse the job has
// been done, and none of the caller's code has run. Every call blocks, the destructor too.
class StagedJob {
 public:
  // InvalidArgument, in words for the caller: it cannot start as written. Unavailable: our fault.
  // REQUIRES: ValidateCommand accepts it, and it has the shape that `booted` was started in.
  static absl::StatusOr<StagedJob> Stage(const Shape& shape, Booted booted, job::v1::Job job);

  // Runs it, collects its artifacts and kills its sandbox. Call it once. Errors are RunCommand's.
  absl::StatusOr<job::v1::Outcome> Run(const std::stop_token& cancelled,
                                       const std::stop_token& killed = {});
  // Gives up the sandbox, for the caller to destroy.
  Booted Release() && { return std::move(booted_); }

  const job::v1::Job& job() const { return job_; }
  // The runtime has turned the code down, and Run will only say so.
  bool rejected() const { return rejection_.has_value(); }

 private:
  absl::Status Prepare(const Allowance& allowance);

  job::v1::Job job_;
  job::v1::Isolation isolation_;
  Booted booted_;
  std::optional<job::v1::Outcome> rejection_;
};

// Whether the launcher can run a small job in the image. The error names the cure.
absl::Status Probe(Launcher& launcher, const Image& image);

}  // namespace tollbox::executor
