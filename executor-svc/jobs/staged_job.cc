#include "executor-svc/jobs/staged_job.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "executor-svc/engine/files.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

constexpr absl::Duration kArtifactsTimeout = absl::Seconds(10);
constexpr absl::Duration kCheckTimeout = absl::Seconds(10);
constexpr absl::Duration kBrowserStartTimeout = absl::Seconds(60);
// A check that fails after this much work was failed by the code: nested `finally` blocks, for one,
// double the compiler's work at each level.
constexpr absl::Duration kGreatCpuTime = absl::Seconds(2);
constexpr std::string_view kTooComplex =
    R"({"error_type":"syntax_error","error":"SyntaxError: the code is too complex to compile"})"
    "\n";

// None of the caller's code has run in it yet, so the end of the sandbox is our fault.
absl::Status BeforeStart(const absl::Status& failure) {
  return failure == SessionEnded() ? absl::UnavailableError("the sandbox has ended") : failure;
}

absl::Status Abandoned() { return absl::CancelledError("the job was cancelled"); }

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
  // Enough for any machine, since an executor whose test job fails does not start.
  limits.mutable_wall_time()->set_seconds(300);
  limits.mutable_cpu_time()->set_seconds(300);
  limits.set_memory_bytes(128 << 20);
  limits.set_processes(16);
  limits.set_disk_bytes(1 << 20);
  limits.set_kept_output_bytes(1 << 10);
  limits.set_output_bytes(1 << 20);
  return probe;
}

}  // namespace

Task<absl::StatusOr<StagedJob>> StagedJob::Stage(Booted booted, job::v1::Job job) {
  StagedJob staged;
  staged.booted_ = std::move(booted);
  staged.job_ = std::move(job);
  const absl::Status prepared = co_await staged.Prepare();
  if (prepared.ok() && staged.job_.command().files().empty()) co_return staged;
  // The files may also have been written at the cost of the runtime's life.
  if (staged.booted_.guest->Measure().value_or(Usage()).memory_events > 0) {
    co_return absl::InvalidArgumentError(
        "The job's code and files do not fit in its memory limit.");
  }
  CO_RETURN_IF_ERROR(BeforeStart(prepared));
  co_return staged;
}

Task<absl::Status> StagedJob::Prepare() {
  const job::v1::Command& command = job_.command();
  // A new sandbox surely has its workspace, so most jobs need not ask.
  const std::string& folder = command.working_directory();
  if (!command.files().empty() || (!folder.empty() && folder != guest::kWorkspace)) {
    CO_RETURN_IF_ERROR(co_await workspace::Prepare(*booted_.guest, command));
  }
  if (command.runtime() != job::v1::RUNTIME_UNSPECIFIED && !booted_.runtime) {
    CO_RETURN_IF_ERROR(co_await booted_.StartRuntime(command));
  }
  if (command.runtime() == job::v1::RUNTIME_PYTHON_ROUTE) co_return co_await CheckPythonCode();
  if (command.runtime() == job::v1::RUNTIME_BROWSER) co_return co_await StartBrowser();
  co_return absl::OkStatus();
}

// Has python_route.py compile and filter the code. None of the code runs until its input is closed,
// so the code has no say in the verdict.
Task<absl::Status> StagedJob::CheckPythonCode() {
  Guest& guest = *booted_.guest;
  CO_ASSIGN_OR_RETURN(const Usage before, guest.Measure());
  CO_ASSIGN_OR_RETURN(const auto earlier,
                      co_await guest.Read(*booted_.runtime, {.wait = absl::ZeroDuration()}));
  guest.AddInput(*booted_.runtime, json::Write(job_.command().code()) + "\n");
  CO_ASSIGN_OR_RETURN(const job::v1::Outcome said,
                      co_await guest.ReadLine(*booted_.runtime, {.err = earlier.stderr_offset()},
                                              Guest::Stream::kStderr, kCheckTimeout));
  std::string_view report = said.standard_error();
  const json::Value verdict = json::Parse(report).value_or(nullptr);
  if (verdict["accepted"].AsBool() == true) co_return absl::OkStatus();
  if (verdict["error_type"].Text().empty()) {
    CO_ASSIGN_OR_RETURN(const Usage after, guest.Measure());
    if (after.memory_events == 0 && after.cpu_time - before.cpu_time <= kGreatCpuTime) {
      co_return absl::UnavailableError("Python gave no verdict on the code");
    }
    report = kTooComplex;
  }
  Reject(report);
  co_return absl::OkStatus();
}

// Has browser.js compile the script, and only then start Chromium. The script does not run yet.
Task<absl::Status> StagedJob::StartBrowser() {
  Guest& guest = *booted_.guest;
  CO_ASSIGN_OR_RETURN(const auto earlier,
                      co_await guest.Read(*booted_.runtime, {.wait = absl::ZeroDuration()}));
  guest.AddInput(*booted_.runtime, json::Write(job_.command().code()) + "\n");
  CO_ASSIGN_OR_RETURN(const job::v1::Outcome said,
                      co_await guest.ReadLine(*booted_.runtime, {.out = earlier.stdout_offset()},
                                              Guest::Stream::kStdout, kBrowserStartTimeout));
  const json::Value verdict = json::Parse(said.standard_output()).value_or(nullptr);
  if (!verdict.AsObject()) {
    co_return absl::UnavailableError("the browser did not start, and said " +
                                     text::Quote(said.standard_error()));
  }
  if (verdict["accepted"].AsBool() != true) Reject(said.standard_output());
  co_return absl::OkStatus();
}

void StagedJob::Reject(std::string_view report) {
  job::v1::Outcome& outcome = rejection_.emplace();
  outcome.set_rejected(true);
  outcome.set_exit_code(1);
  outcome.set_standard_error(report);
  *outcome.mutable_isolation() = booted_.guest->isolation();
}

absl::StatusOr<Guest::ProcessId> StagedJob::StartCommand() {
  Assignment assignment = {.limits = job_.limits(), .input = InputFor(job_.command())};
  if (booted_.runtime) {
    ABSL_RETURN_IF_ERROR(booted_.guest->Assign(*booted_.runtime, std::move(assignment)));
    return *booted_.runtime;
  }
  ABSL_ASSIGN_OR_RETURN(const guest::Start start, StartFor(job_.command(), booted_.options));
  return booted_.guest->Start(start, std::move(assignment));
}

Task<absl::StatusOr<job::v1::Outcome>> StagedJob::AwaitOutcome(Guest::ProcessId id,
                                                               std::stop_token cancelled,
                                                               std::stop_token killed) {
  Guest& guest = *booted_.guest;
  const std::stop_callback on_kill(killed, [&] { guest.Kill(id, kOperatorNotice); });
  CO_ASSIGN_OR_RETURN(auto result, co_await guest.Read(id, {.cancelled = std::move(cancelled)}));
  if (!result.ended()) co_return Abandoned();
  job::v1::Outcome& outcome = *result.mutable_outcome();
  outcome.clear_sandbox_destroyed();
  if (job_.command().artifact_paths().empty()) co_return std::move(outcome);

  // Nothing may go on running, unmeasured, while the artifacts are read.
  guest.Kill(id);
  guest.ExpireIn(kArtifactsTimeout).IgnoreError();
  co_await workspace::CollectArtifacts(guest, job_, outcome);
  // They may be missing by our fault.
  CO_RETURN_IF_ERROR(guest.Measure().status());
  co_return std::move(outcome);
}

Task<> StagedJob::Follow(Guest::ProcessId id, const OutputListener& listener) {
  co_await listener("", "");
  for (OutputOffsets from;;) {
    const auto read = co_await booted_.guest->Read(id, {.from = from, .wake_on_output = true});
    if (!read.ok()) co_return;
    const std::string_view out = text::DropCutCharacter(read->outcome().standard_output());
    const std::string_view err = text::DropCutCharacter(read->outcome().standard_error());
    if (!out.empty() || !err.empty()) co_await listener(out, err);
    if (read->ended()) co_return;
    from = {read->stdout_offset(), read->stderr_offset()};
  }
}

Task<absl::StatusOr<job::v1::Outcome>> StagedJob::Run(std::stop_token cancelled,
                                                      std::stop_token killed,
                                                      OutputListener listener) {
  if (rejection_ || cancelled.stop_requested()) {
    booted_.guest->Close();
    if (rejection_) co_return *rejection_;
    co_return Abandoned();
  }
  const absl::StatusOr<Guest::ProcessId> id = StartCommand();
  absl::StatusOr<job::v1::Outcome> outcome;
  // Beside the job, so that a slow listener does not keep its sandbox alive.
  const Latch followed;
  if (id.ok() && listener) {
    Spawn(Follow(*id, listener), [followed] { followed.Set(); });
  } else {
    followed.Set();
  }
  if (id.ok()) {
    outcome = co_await AwaitOutcome(*id, std::move(cancelled), std::move(killed));
  } else {
    outcome = BeforeStart(id.status());
  }
  booted_.guest->Close();
  co_await followed.Wait();
  co_return outcome;
}

Task<bool> StagedJob::AwaitDestroyed() const {
  co_return (co_await booted_.guest->AwaitGone()).destroyed;
}

absl::Status Probe(Launcher& launcher, const Image& image) {
  const job::v1::Job job = ProbeJob(launcher);
  const Shape shape = Shape::For(job, launcher, image, /*network=*/false);
  Scope scope;
  ABSL_ASSIGN_OR_RETURN(Booted booted, Booted::Start(shape, nullptr, scope));
  ABSL_ASSIGN_OR_RETURN(StagedJob staged, SyncWait(StagedJob::Stage(std::move(booted), job)));
  ABSL_ASSIGN_OR_RETURN(const job::v1::Outcome outcome, SyncWait(staged.Run({})));
  if (outcome.exit_code() == 0) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("A test job ended with exit code ", outcome.exit_code(), " and ",
                   text::Quote(outcome.standard_error()), ". The image may be damaged: delete ",
                   image.root.parent_path().string(), " and run scripts/build.",
                   launcher.name() == kGvisor ? " Or runsc is too old: see executor.runsc." : ""));
}

}  // namespace tollbox::executor
