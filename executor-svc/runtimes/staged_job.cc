#include "executor-svc/runtimes/staged_job.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "executor-svc/runtimes/command_run.h"
#include "executor-svc/runtimes/program.h"
#include "executor-svc/runtimes/python_check.h"
#include "executor-svc/runtimes/workspace.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

job::v1::Job ProbeJob() {
  job::v1::Job probe;
  for (const char* word : {"bash", "-c", "ls / >listing && test -s listing"}) {
    probe.mutable_command()->add_argv(word);
  }
  job::v1::Limits& limits = *probe.mutable_limits();
  limits.mutable_wall_time()->set_seconds(30);
  limits.mutable_cpu_time()->set_seconds(30);
  limits.set_memory_bytes(128 << 20);
  limits.set_processes(16);
  limits.set_disk_bytes(1 << 20);
  limits.set_kept_output_bytes(1 << 10);
  limits.set_output_bytes(1 << 20);
  return probe;
}

}  // namespace

absl::StatusOr<StagedJob> StagedJob::Stage(Launcher& launcher, const Image& image,
                                           job::v1::Job job) {
  const job::v1::Limits& limits = job.limits();
  StagedJob staged;
  ABSL_ASSIGN_OR_RETURN(
      staged.sandbox_,
      launcher.Launch({.image = image,
                       .resources = {limits.memory_bytes(),
                                     limits.processes() + ThreadsOf(job.command().runtime())},
                       .disk_bytes = limits.disk_bytes()}));
  staged.job_ = std::move(job);
  staged.isolation_.set_launcher(launcher.name());
  staged.isolation_.set_image_digest(image.digest);

  if (staged.job_.command().runtime() != job::v1::RUNTIME_UNSPECIFIED) {
    ABSL_ASSIGN_OR_RETURN(staged.runtime_, StartRuntime(*staged.sandbox_, staged.job_.command(),
                                                        staged.job_.limits().processes()));
  }
  const absl::Status prepared = staged.PrepareWorkspace();
  if (prepared.ok()) return staged;
  if (staged.sandbox_->Measure().value_or(Usage()).out_of_memory) {
    return absl::InvalidArgumentError("The job's files do not fit in its memory limit.");
  }
  return prepared;
}

absl::Status StagedJob::PrepareWorkspace() {
  for (const job::v1::File& file : job_.command().files()) {
    ABSL_RETURN_IF_ERROR(PutFile(sandbox_->init(), file));
  }
  ABSL_RETURN_IF_ERROR(CheckWorkingDirectory(sandbox_->init(), job_.command().working_directory()));
  if (runtime_ && job_.command().runtime() == job::v1::RUNTIME_PYTHON_ROUTE) {
    ABSL_ASSIGN_OR_RETURN(rejection_, CheckPythonCode(*sandbox_, *runtime_, job_.command().code()));
  }
  return absl::OkStatus();
}

absl::StatusOr<job::v1::Outcome> StagedJob::Run(const std::stop_token& cancelled) && {
  const std::unique_ptr<Sandbox> sandbox = std::move(sandbox_);
  ABSL_ASSIGN_OR_RETURN(
      job::v1::Outcome outcome,
      rejection_ ? *std::move(rejection_)
                 : RunCommand(*sandbox, runtime_, job_.command(), job_.limits(), cancelled));
  // Nothing may go on running, unmeasured, while the artifacts are read.
  sandbox->init().Send({.type = guest::Type::kKill, .id = guest::kEverything});
  CollectArtifacts(sandbox->init(), job_.command(), job_.limits().artifact_bytes(), outcome);
  *outcome.mutable_isolation() = isolation_;
  outcome.set_sandbox_destroyed(sandbox->Destroy());
  return outcome;
}

absl::Status Probe(Launcher& launcher, const Image& image) {
  ABSL_ASSIGN_OR_RETURN(StagedJob staged, StagedJob::Stage(launcher, image, ProbeJob()));
  ABSL_ASSIGN_OR_RETURN(const job::v1::Outcome outcome, std::move(staged).Run({}));
  if (outcome.exit_code() == 0) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("A test job ended with exit code ", outcome.exit_code(), " and ",
                   text::Quote(outcome.standard_error()), ". The image may be damaged: delete ",
                   image.root.parent_path().string(), " and run scripts/build."));
}

}  // namespace tollbox::executor
