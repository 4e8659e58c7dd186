// The two jobs that let something out of a session.

#include <absl/strings/ascii.h>

#include <algorithm>

#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

// Where a sandbox finds its way out.
constexpr int kProxyPort = 3128;
constexpr int64_t kSnapshotUnitBytes = 256 << 20;
constexpr size_t kMaxSnapshotNameBytes = 255;

constexpr std::string_view kPortSchema = R"({
  "type": "object",
  "required": ["port"],
  "properties": {
    "port": {"type": "integer", "minimum": 1, "maximum": 65535},
    "public": {"type": "boolean", "default": false, "description": "Its URL then holds no secret."}
  }
})";

absl::StatusOr<job::v1::Job> PlanPort(const Call& call) {
  if (call.arguments["port"].AsInteger() == kProxyPort) {
    return Wrong("port must not be ", kProxyPort, ", which the sandbox keeps for its proxy.");
  }
  job::v1::Job job;
  job.set_price_class("sandbox_port");
  return job;
}

absl::StatusOr<job::v1::Job> PlanSnapshot(const Call& call) {
  const std::string_view name = call.arguments["name"].Text();
  if (name.size() > kMaxSnapshotNameBytes || std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Wrong("name must be at most 255 bytes, with no control characters.");
  }
  job::v1::Job job;
  job.set_price_class(
      absl::StrCat(kSnapshotPriceClass, ":", BytesBought(call) / kSnapshotUnitBytes));
  return job;
}

json::Value RenderExport(const Call& call, const job::v1::Job&, const job::v1::Outcome& outcome) {
  return InSession(call, json::Parse(outcome.tool_output_json()).value_or(json::Object()));
}

}  // namespace

const Operation& SandboxPort() {
  static const Operation& port = *new Operation{
      .name = "sandbox_port",
      .description = "Gives a URL at which HTTP and WebSocket reach a server in a session.",
      .route = "/sessions/{id}/ports",
      .schema = Literal(kPortSchema),
      .example = Literal(R"({"port": 8000})"),
      .price_classes = {"sandbox_port"},
      .captures_first = true,
      .is_private = true,
      .in_session = true,
      .follows = SandboxExec().name,
      .plan = PlanPort,
      .render = RenderExport,
  };
  return port;
}

const Operation& SandboxSnapshot() {
  static const Operation& snapshot = *new Operation{
      .name = "sandbox_snapshot",
      .description = "Keeps a copy of a session's files for 7 days, to start other sessions from.",
      .route = "/sessions/{id}/snapshots",
      .schema = Literal(R"({"type": "object", "properties": {
        "name": {"type": "string", "description": "Your own name for it, which listings show."}}})"),
      .example = json::Object(),
      .price_classes = {absl::StrCat(kSnapshotPriceClass, ":1")},
      .captures_first = true,
      .is_private = true,
      .in_session = true,
      .price_varies = true,
      .follows = SandboxExec().name,
      .plan = PlanSnapshot,
      .render = RenderExport,
  };
  return snapshot;
}

int64_t BytesBought(const Call& call) {
  return ((call.session.bytes - 1) / kSnapshotUnitBytes + 1) * kSnapshotUnitBytes;
}

}  // namespace tollbox::operations
