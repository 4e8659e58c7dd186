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
