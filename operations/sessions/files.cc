#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <vector>

#include "libs/text/text.h"
#include "operations/sandbox/arguments.h"
#include "operations/sandbox/workspace.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {

const Operation& SandboxWriteFile() {
  static const Operation& write = *new Operation{
      .name = "sandbox_write_file",
      .description = "Writes a file in a session's workspace, and makes its folders.",
      .schema = Literal(R"({
        "type": "object",
        "required": ["path"],
        "properties": {
          "path": {"type": "string", "description": "Relative to /workspace."},
          "bytes": {"type": "integer", "description": "How many are written."}
        }
      })"),
      .example = Literal(R"({"path": "data.csv", "bytes": 1024})"),
      .price_classes = {std::string(kFreePriceClass)},
      .in_session = true,
      .follows = SandboxExec().name,
      .plan = [](const Call&) -> absl::StatusOr<job::v1::Job> { return job::v1::Job(); },
  };
  return write;
}

const Operation& SandboxReadFile() {
  static const Operation& read = *new Operation{
      .name = "sandbox_read_file",
      .description = "Reads a file in a session's workspace, or lists a folder.",
      .schema = Literal(R"({
        "type": "object",
        "required": ["path"],
        "properties": {"path": {"type": "string", "description": "Relative to /workspace."}}
      })"),
      .example = Literal(R"({"path": "plot.png"})"),
      .price_classes = {std::string(kFreePriceClass)},
      .in_session = true,
      .follows = SandboxExec().name,
      .plan = [](const Call&) -> absl::StatusOr<job::v1::Job> { return job::v1::Job(); },
  };
  return read;
}

absl::StatusOr<std::string> WorkspacePath(std::string_view path) {
  std::string_view rest = path;
  bool inside = !rest.starts_with('/') ||
                (absl::ConsumePrefix(&rest, kWorkspace) && (rest.empty() || rest.starts_with('/')));
  std::vector<std::string_view> parts;
  for (const std::string_view part : absl::StrSplit(rest, '/', absl::SkipEmpty())) {
    inside = inside && part != "..";
    if (part != ".") parts.push_back(part);
  }
  if (!inside || path.contains('\0') || !text::IsValidUtf8(path)) {
    return Wrong("path must be UTF-8 text that names a place in ", kWorkspace,
                 " with no '..' part, not ", text::Quote(path), ".");
  }
  return absl::StrJoin(parts, "/");
}

}  // namespace tollbox::operations
