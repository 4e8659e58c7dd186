#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

// Its schema has the arguments that a policy sees.
Operation* NewFree(std::string name, std::string description, std::string_view properties = "{}",
                   std::string_view example = "{}") {
  return new Operation{
      .name = std::move(name),
      .description = std::move(description),
      .schema = json::Object{{"type", "object"}, {"properties", Literal(properties)}},
      .example = Literal(example),
      .price_classes = {std::string(kFreePriceClass)},
      .in_session = true,
      .follows = SandboxExec().name,
      .plan = [](const Call&) -> absl::StatusOr<job::v1::Job> { return job::v1::Job(); },
  };
}

}  // namespace

const Operation& SandboxStop() {
  static const Operation& stop =
      *NewFree("sandbox_stop", "Ends a session, with its processes and files.");
  return stop;
}

const Operation& SandboxPause() {
  static const Operation& pause =
      *NewFree("sandbox_pause", "Saves a session's files, and stops its clock and its processes.");
  return pause;
}

const Operation& SandboxResume() {
  static const Operation& resume = *NewFree(
      "sandbox_resume", "Resumes a session that was paused, or that went back to its last save.");
  return resume;
}

const Operation& SandboxWriteFile() {
  static const Operation& write =
      *NewFree("sandbox_write_file", "Writes a file in a session, and makes its folders.",
               R"({"path": {"type": "string"}, "bytes": {"type": "integer"}})",
               R"({"path": "data.csv", "bytes": 1024})");
  return write;
}

const Operation& SandboxReadFile() {
  static const Operation& read =
      *NewFree("sandbox_read_file", "Reads a file in a session, or lists a folder.",
               R"({"path": {"type": "string"}})", R"({"path": "plot.png"})");
  return read;
}

const Operation& SandboxInput() {
  static const Operation& input = *[] {
    Operation* const typed =
        NewFree("sandbox_input", "Types into a command that is interactive or has a terminal.",
                R"({"bytes": {"type": "integer"}})", R"({"bytes": 4})");
    typed->is_free_form = true;
    return typed;
  }();
  return input;
}

}  // namespace tollbox::operations
