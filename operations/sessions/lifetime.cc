#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "operations/sandbox/arguments.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

constexpr absl::Duration kPeriod = absl::Minutes(15);
constexpr size_t kMaxLabelBytes = 255;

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

json::Value StartSchema() {
  json::Value schema = Literal(kExtendSchema);
  json::Value properties = schema["properties"];
  properties.Set("image", Literal(R"({
    "type": "string", "description": "The image to run in, if not the default."})"));
  properties.Set("wallet_address", Literal(R"({
    "type": "string", "description": "A label, which later picks this among your own sessions."})"));
  schema.Set("properties", std::move(properties));
  return schema;
}

std::string PriceClassOf(absl::Duration time) {
  return absl::StrCat(kSessionPriceClass, ":", absl::Ceil(time, kPeriod) / kPeriod);
}

absl::StatusOr<job::v1::Job> PlanExtension(const Call& call) {
  job::v1::Job job;
  job.set_price_class(PriceClassOf(TimeBought(call)));
  return job;
}

// The job's command is empty: it only names the image.
absl::StatusOr<job::v1::Job> PlanStart(const Call& call) {
  const std::string_view label = call.arguments["wallet_address"].Text();
  if (label.size() > kMaxLabelBytes || std::ranges::any_of(label, absl::ascii_iscntrl)) {
    return Wrong("wallet_address must be at most 255 bytes, with no control characters.");
  }
  job::v1::Job job = *PlanExtension(call);
  job.mutable_command()->set_image(call.arguments["image"].Text());
  job::v1::Limits& limits = *job.mutable_limits();
  limits.mutable_wall_time()->set_seconds(1);
  limits.mutable_cpu_time()->set_seconds(1);
  limits.set_memory_bytes(call.ceilings.memory_bytes);
  limits.set_processes(call.ceilings.processes);
  limits.set_disk_bytes(call.ceilings.disk_bytes);
  limits.set_output_bytes(call.ceilings.output_bytes);
  return job;
}

json::Value RenderLifetime(const Call& call, const job::v1::Job&, const job::v1::Outcome&) {
  return json::Object{{"sessionId", call.session.id},
                      {"image", call.session.image},
                      {"expiresAt", TimeText(call.session.expiry)}};
}

}  // namespace

const Operation& SandboxStart() {
  static const Operation& start = *new Operation{
      .name = "sandbox_start",
      .description = "Starts a session: a sandbox whose files and processes last between commands.",
      .route = "/sessions",
      .schema = StartSchema(),
      .example = Literal(R"({"ttlSeconds": 900})"),
      .price_classes = {PriceClassOf(kPeriod)},
      .captures_first = true,
      .is_private = true,
      .follows = SandboxExec().name,
      .extra_envelope_fields = {"sessionToken", "session_token"},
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
      .price_classes = {PriceClassOf(kPeriod)},
      .captures_first = true,
      .is_private = true,
      .in_session = true,
      .follows = SandboxStart().name,
      .plan = PlanExtension,
      .render = RenderLifetime,
  };
  return extend;
}

const Operation& SandboxStop() {
  static const Operation& stop = *new Operation{
      .name = "sandbox_stop",
      .description = "Ends a session, with its processes and files.",
      .schema = Literal(R"({"type": "object", "properties": {}})"),
      .example = json::Object(),
      .price_classes = {std::string(kFreePriceClass)},
      .in_session = true,
      .follows = SandboxExec().name,
      .plan = [](const Call&) -> absl::StatusOr<job::v1::Job> { return job::v1::Job(); },
  };
  return stop;
}

std::array<const Operation*, 6> SessionOperations() {
  return {&SandboxExec(), &SandboxStart(),     &SandboxExtend(),
          &SandboxStop(), &SandboxWriteFile(), &SandboxReadFile()};
}

absl::Duration TimeBought(const Call& call) {
  const std::optional<int64_t> seconds = call.arguments["ttlSeconds"].AsInteger();
  return seconds ? absl::Seconds(*seconds) : kPeriod;
}

std::optional<int64_t> PeriodsIn(std::string_view price_class) {
  int64_t periods = 0;
  if (absl::ConsumePrefix(&price_class, kSessionPriceClass) &&
      absl::ConsumePrefix(&price_class, ":") && absl::SimpleAtoi(price_class, &periods) &&
      periods >= 1 && periods <= kLongestSession / kPeriod) {
    return periods;
  }
  return std::nullopt;
}

std::string TimeText(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

}  // namespace tollbox::operations
