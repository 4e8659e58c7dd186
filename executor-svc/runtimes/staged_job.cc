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

job::v1::Job ProbeJob(const Launcher& launcher) {
  job::v1::Job probe;
  job::v1::Command& command = *probe.mutable_command();
  if (launcher.name() == kZygote) {
    command.set_runtime(job::v1::RUNTIME_PYTHON_ROUTE);
    command.set_code("result = random.random()");
    command.set_standard_input("null");
  } else {
    for (const char* word : {"bash", "-c", "ls / >listing && test -s listing"}) {
      command.add_argv(word);
    }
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

absl::StatusOr<StagedJob> StagedJob::Stage(const Shape& shape, Booted booted, job::v1::Job job) {
  StagedJob staged;
  staged.booted_ = std::move(booted);
  staged.job_ = std::move(job);
  staged.isolation_.set_launcher(shape.launcher->name());
  staged.isolation_.set_image_digest(shape.image->digest);
  staged.isolation_.set_network(shape.allowance.network);

  const absl::Status prepared = staged.Prepare(shape.allowance);
  if (prepared.ok() && staged.job_.command().files().empty()) return staged;
  // The files may also have been written at the cost of the runtime's life.
  if (staged.booted_.sandbox->Measure().value_or(Usage()).out_of_memory) {
    return absl::InvalidArgumentError("The job's code and files do not fit in its memory limit.");
  }
  ABSL_RETURN_IF_ERROR(prepared);
  return staged;
}

absl::Status StagedJob::Prepare(const Allowance& allowance) {
  const job::v1::Command& command = job_.command();
  Sandbox& sandbox = *booted_.sandbox;
  for (const job::v1::File& file : command.files()) {
    ABSL_RETURN_IF_ERROR(PutFile(sandbox.init(), file));
  }
  if (const std::string& folder = command.working_directory(); folder != guest::kWorkspace) {
    ABSL_RETURN_IF_ERROR(CheckWorkingDirectory(sandbox.init(), folder));
  }
  if (command.runtime() == job::v1::RUNTIME_UNSPECIFIED) return absl::OkStatus();

  if (!booted_.runtime) {
    ABSL_ASSIGN_OR_RETURN(booted_.runtime, StartRuntime(sandbox, command, allowance));
  }
  if (command.runtime() == job::v1::RUNTIME_PYTHON_ROUTE) {
    ABSL_ASSIGN_OR_RETURN(rejection_, CheckPythonCode(sandbox, *booted_.runtime, command.code()));
  }
  return absl::OkStatus();
}

absl::StatusOr<job::v1::Outcome> StagedJob::Run(const std::stop_token& cancelled,
                                                const std::stop_token& killed) {
  Sandbox& sandbox = *booted_.sandbox;
  ABSL_ASSIGN_OR_RETURN(job::v1::Outcome outcome,
                        rejection_ ? *std::move(rejection_)
                                   : RunCommand(sandbox, booted_.runtime, job_,
                                                isolation_.network(), cancelled, killed));
  if (!job_.command().artifact_paths().empty()) {
    // Nothing may go on running, unmeasured, while the artifacts are read.
    sandbox.init().Send({.type = guest::Type::kKill, .id = guest::kEverything});
    CollectArtifacts(sandbox.init(), job_.command(), job_.limits().artifact_bytes(), outcome);
    // They may be missing by our fault.
    ABSL_RETURN_IF_ERROR(sandbox.Measure().status());
  }
  sandbox.Kill();
  *outcome.mutable_isolation() = isolation_;
  return outcome;
}

absl::Status Probe(Launcher& launcher, const Image& image) {
  const job::v1::Job job = ProbeJob(launcher);
  const Shape shape = Shape::For(job, launcher, image, /*network=*/false);
  ABSL_ASSIGN_OR_RETURN(Booted booted, Booted::Start(shape, nullptr));
  ABSL_ASSIGN_OR_RETURN(StagedJob staged, StagedJob::Stage(shape, std::move(booted), job));
  ABSL_ASSIGN_OR_RETURN(const job::v1::Outcome outcome, staged.Run({}));
  if (outcome.exit_code() == 0) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("A test job ended with exit code ", outcome.exit_code(), " and ",
                   text::Quote(outcome.standard_error()), ". The image may be damaged: delete ",
                   image.root.parent_path().string(), " and run scripts/build.",
                   launcher.name() == kGvisor ? " Or runsc is too old: see executor.runsc." : ""));
}

}  // namespace tollbox::executor
