#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/client/gateway.h"
#include "cli/run/workspace.h"
#include "libs/json/value.h"

// Between what `tollbox run` is asked and the two operations that can do it.
namespace tollbox::cli {

// The exit code when the fault is ours and not the job's, as for `env` and `timeout`.
inline constexpr int kOurFailure = 125;

// Whether it is a file or a pipe. A terminal, or a socket that some parent left open, is nobody's
// input.
bool IsRedirected(int descriptor);
// From the values of --env. Null if there are none.
absl::StatusOr<json::Value> ReadEnvironment(const std::vector<std::string>& settings);
// The value of the option `name`, if it was given.
absl::StatusOr<std::optional<absl::Duration>> ReadDuration(std::string_view name,
                                                           const std::optional<std::string>& text);

struct Job {
  // The script that `inputs` holds at this path, with its arguments. InvalidArgument: neither its
  // name nor its first line says what runs it.
  absl::Status SetScript(const std::string& path, const std::vector<std::string>& arguments);
  // One word is a line for the shell. More are a program and its arguments.
  void SetCommand(const std::vector<std::string>& words);

  absl::StatusOr<Request> ToRequest() const;

  Inputs inputs;
  // For bash.
  std::string command;
  std::vector<std::string> artifact_paths;
  json::Value environment;
  std::optional<absl::Duration> timeout;
  std::optional<std::string> image;
  // Use sandbox.run, and not exec.
  bool gvisor = false;
};

struct Outcome {
  // DataLoss: it is not a job's reply.
  static absl::StatusOr<Outcome> Read(const json::Value& reply);

  int exit_code = 0;
  std::string output;
  std::string errors;
  // What the user should know: a limit that was reached, output that was cut, a missing artifact.
  std::vector<std::string> remarks;
  json::Array artifacts;
};

}  // namespace tollbox::cli
