#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>

#include <algorithm>

#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

constexpr size_t kMaxLabelBytes = 255;
constexpr size_t kMaxMetadataBytes = 4 << 10;

struct Size {
  std::string_view name;
  int64_t price_multiple;
  int64_t memory_bytes;
  int64_t disk_bytes;
  int processes;
};

constexpr int64_t kGibibyte = 1 << 30;
constexpr Size kLargerSizes[] = {{"medium", 4, 2 * kGibibyte, 4 * kGibibyte, 512},
                                 {"large", 16, 8 * kGibibyte, 16 * kGibibyte, 2048}};

constexpr std::string_view kExtendSchema = R"({
  "type": "object",
  "properties": {
    "ttlSeconds": {
      "type": "integer",
      "minimum": 1,
      "maximum": 86400,
      "default": 900,
      "description": "The time to buy. Each 15 minutes, or part of them, costs the same."
    }
  }
})";

constexpr std::string_view kStartProperties = R"({
  "image": {"type": "string", "description": "The image to run in, if not the default."},
  "size": {
    "type": "string",
    "enum": ["small", "medium", "large"],
    "default": "small",
    "description": "medium has 2 GiB of memory and 4 GiB of files, for 4 times the price; large has 8 and 16, for 16 times."
  },
  "env": {
    "type": "object",
    "additionalProperties": {"type": ["string", "number", "boolean"]},
    "description": "Variables for every command and cell."
  },
  "metadata": {
    "type": "object",
    "additionalProperties": {"type": "string"},
    "description": "Your own notes, which are only shown back to you."
  },
  "snapshot": {"type": "string", "description": "A snapshotId, whose files it starts with."},
  "network": {"type": "boolean", "default": true, "description": "With false it has none, whatever is allowed."},
  "onExpiry": {"type": "string", "enum": ["stop", "pause"], "default": "stop"},
  "wallet_address": {
    "type": "string", "description": "A label, which later picks this among your own sessions."}
})";

json::Value StartSchema() {
  json::Value schema = Literal(kExtendSchema);
  json::Value properties = Literal(kStartProperties);
  properties.Set("ttlSeconds", schema["properties"]["ttlSeconds"]);
  schema.Set("properties", std::move(properties));
  return schema;
}

Size SizeOf(std::string_view name, const Ceilings& ceilings) {
  const auto* const larger = std::ranges::find(kLargerSizes, name, &Size::name);
  if (larger != std::end(kLargerSizes)) return *larger;
  return {kSmallSize, 1, ceilings.memory_bytes, ceilings.disk_bytes, ceilings.processes};
}

std::string PriceClassOf(absl::Duration time, int64_t multiple = 1) {
  return absl::StrCat(kSessionPriceClass, ":",
                      absl::Ceil(time, kSessionPeriod) / kSessionPeriod * multiple);
}

absl::StatusOr<job::v1::Job> PlanExtension(const Call& call) {
  job::v1::Job job;
  job.set_price_class(
      PriceClassOf(TimeBought(call), SizeOf(call.session.size, call.ceilings).price_multiple));
  return job;
}

// The job's command has no program: it only names the image and the variables.
absl::StatusOr<job::v1::Job> PlanStart(const Call& call) {
  const json::Value& arguments = call.arguments;
  const std::string_view label = arguments["wallet_address"].Text();
  if (label.size() > kMaxLabelBytes || std::ranges::any_of(label, absl::ascii_iscntrl)) {
    return Wrong("wallet_address must be at most 255 bytes, with no control characters.");
  }
  if (json::Write(arguments["metadata"]).size() > kMaxMetadataBytes) {
    return Wrong("metadata must be at most 4 KiB. Put more in a file.");
  }
  ABSL_ASSIGN_OR_RETURN(const job::v1::Job shell,
                        SandboxExec().plan({.arguments = json::Object{{"command", "true"},
                                                                      {"env", arguments["env"]}}}));
  const Size size = SizeOf(arguments["size"].Text(), call.ceilings);
  job::v1::Job job;
  job.set_price_class(PriceClassOf(TimeBought(call), size.price_multiple));
  job.mutable_command()->set_image(arguments["image"].Text());
  job.mutable_command()->set_forbid_network(arguments["network"] == false);
  *job.mutable_command()->mutable_environment() = shell.command().environment();
  job::v1::Limits& limits = *job.mutable_limits();
  limits.mutable_wall_time()->set_seconds(1);
  limits.mutable_cpu_time()->set_seconds(1);
  limits.set_memory_bytes(size.memory_bytes);
  limits.set_processes(size.processes);
  limits.set_disk_bytes(size.disk_bytes);
  limits.set_output_bytes(call.ceilings.output_bytes);
  return job;
}

json::Value RenderLifetime(const Call& call, const job::v1::Job&, const job::v1::Outcome& outcome) {
  json::Value reply = json::Parse(outcome.tool_output_json()).value_or(json::Object());
  reply.Set("image", call.session.image);
  reply.Set("size", call.session.size);
  reply.Set("expiresAt", TimeText(call.session.expiry));
  return InSession(call, std::move(reply));
}

}  // namespace

const Operation& SandboxStart() {
  static const Operation& start = *new Operation{
      .name = "sandbox_start",
      .description = "Starts a session: a sandbox whose files and processes last between commands.",
      .route = "/sessions",
      .schema = StartSchema(),
      .example = Literal(R"({"ttlSeconds": 900})"),
      .price_classes = {PriceClassOf(kSessionPeriod)},
      .captures_first = true,
      .is_private = true,
      .follows = SandboxExec().name,
      .extra_envelope_fields = {"sessionToken", "session_token"},
      .secret_arguments = {"env"},
      .plan = PlanStart,
      .render = RenderLifetime,
  };
  return start;
}

const Operation& SandboxExtend() {
  static const Operation& extend = *new Operation{
      .name = "sandbox_extend",
      .description = "Adds time to a session, which may have up to a day left.",
      .route = "/sessions/{id}/extend",
      .schema = Literal(kExtendSchema),
      .example = Literal(R"({"ttlSeconds": 900})"),
      .price_classes = {PriceClassOf(kSessionPeriod)},
      .captures_first = true,
      .is_private = true,
      .in_session = true,
      .follows = SandboxStart().name,
      .plan = PlanExtension,
      .render = RenderLifetime,
  };
  return extend;
}

absl::Duration TimeBought(const Call& call) {
  const std::optional<int64_t> seconds = call.arguments["ttlSeconds"].AsInteger();
  return seconds ? absl::Seconds(*seconds) : kSessionPeriod;
}

}  // namespace tollbox::operations
