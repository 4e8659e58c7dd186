#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <csignal>

#include "cli/commands/commands.h"
#include "cli/connection/buyer.h"
#include "cli/run/job.h"
#include "cli/run/workspace.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

constexpr char kRunExamples[] = R"(  tollbox run script.py
  tollbox run app.js -- --verbose
  tollbox run -- uname -a
  tollbox run --file sales.csv -- 'sort sales.csv | head -3'
  tollbox run report.py --file sales.csv --artifact report.txt --max 0.01)";

class RunJob final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"SCRIPT", "", &script_,
         "A file to send and run, and its arguments. Or end with -- COMMAND"},
        {"-f,--file", "PATH", &files_, "Also send this file or folder"},
        {"-a,--artifact", "PATH", &artifacts_, "Save this file of the job's afterwards"},
        {"--out", "DIR", &out_, "Where artifacts are saved"},
        {"--force", "", &force_, "Let an artifact replace a file"},
        {"-e,--env", "NAME[=VALUE]", &variables_, "Set a variable, or pass on one of yours"},
        {"-n,--no-stdin", "", &no_stdin_, "Do not send what is piped in"},
        {"--timeout", "TIME", &timeout_, "Stop the job after this long [the gateway's default]"},
        {"--image", "NAME", &image_, "One of `tollbox call /images`"},
        {"--gvisor", "", &gvisor_, "Use sandbox.run: gVisor, no network, and binary output"}};
    buyer_.AddOptions(options);
    return {.name = "run",
            .summary = "Run a script or a command in a sandbox, as if it were here",
            .options = options,
            .examples = kRunExamples,
            .after_dashes = &words_};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const Artifacts artifacts, Artifacts::Plan(artifacts_, out_, force_));
    ABSL_ASSIGN_OR_RETURN(const Job job, MakeJob(artifacts, console));
    ABSL_ASSIGN_OR_RETURN(const Request request, job.ToRequest());
    ABSL_ASSIGN_OR_RETURN(const Reply reply, buyer_.Send(request, console));
    if (!reply.ok()) return buyer_.Conclude(reply, console);

    ABSL_ASSIGN_OR_RETURN(const Outcome outcome, Outcome::Read(reply.json));
    exit_code_ = outcome.exit_code;
    // A reader that goes away, such as `head`, must not cost what has been paid for.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    if (console.json()) {
      console.Result(reply.json, "");
    } else {
      console.Relay(outcome.output, outcome.errors);
    }
    for (const std::string& remark : outcome.remarks) console.Note(remark);
    absl::Status status = SaveAll(artifacts, outcome, console);
    status.Update(buyer_.Conclude(reply, console));
    return status;
  }

  int ExitCode(const absl::Status& outcome) const override {
    return outcome.ok() ? exit_code_ : kOurFailure;
  }

 private:
  absl::StatusOr<Job> MakeJob(const Artifacts& artifacts, Console& console) const {
    Job job = {.artifact_paths = artifacts.paths(), .image = image_, .gvisor = gvisor_};
    ABSL_RETURN_IF_ERROR(SetProgram(job));
    for (const std::string& file : files_) ABSL_RETURN_IF_ERROR(job.inputs.Add(file).status());
    ABSL_ASSIGN_OR_RETURN(job.environment, ReadEnvironment(variables_));
    ABSL_ASSIGN_OR_RETURN(job.timeout, ReadDuration("--timeout", timeout_));
    if (!no_stdin_ && IsRedirected(STDIN_FILENO)) {
      console.Doing("Reading standard input (--no-stdin skips it)");
      ABSL_RETURN_IF_ERROR(job.inputs.AddStandardInput(STDIN_FILENO));
    }
    return job;
  }

  absl::Status SetProgram(Job& job) const {
    if (script_.empty() && words_.empty()) {
      return absl::InvalidArgumentError(
          "say what to run, as in `tollbox run script.py` or `tollbox run -- uname -a`");
    }
    if (script_.empty()) {
      job.SetCommand(words_);
      return absl::OkStatus();
    }
    if (std::error_code error; !std::filesystem::exists(script_.front(), error)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "there is no file ", script_.front(), "; for a command, write `tollbox run -- COMMAND`"));
    }
    ABSL_ASSIGN_OR_RETURN(const std::string path, job.inputs.Add(script_.front()));
    std::vector<std::string> arguments(script_.begin() + 1, script_.end());
    arguments.insert(arguments.end(), words_.begin(), words_.end());
    return job.SetScript(path, arguments);
  }

  absl::Status SaveAll(const Artifacts& artifacts, const Outcome& outcome, Console& console) const {
    absl::Status status;
    for (const json::Value& artifact : outcome.artifacts) {
      const absl::StatusOr<std::filesystem::path> file = artifacts.Save(artifact);
      if (file.ok()) console.Note("Saved " + file->string());
      status.Update(file.status());
    }
    if (!status.ok()) console.Note("To fetch this reply again, add " + buyer_.RepeatOption());
    return status;
  }

  Buyer buyer_;
  std::vector<std::string> script_, words_, files_, artifacts_, variables_;
  std::optional<std::string> timeout_, image_;
  std::string out_ = ".";
  bool force_ = false;
  bool no_stdin_ = false;
  bool gvisor_ = false;
  int exit_code_ = 0;
};

}  // namespace

void AddRun(Commands& all) { AddCommands<RunJob>(all); }

}  // namespace tollbox::cli
