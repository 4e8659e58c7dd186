#include "operations/sandbox/run_limits.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/util/time_util.h>

#include <algorithm>

namespace tollbox::operations {
namespace {

using google::protobuf::util::TimeUtil;

constexpr int64_t kMebibyte = 1 << 20;

struct Range {
  const char* name;
  int64_t least;
  int64_t most_if_short;
  int64_t most;
};

constexpr Range kRanges[] = {
    {"cpuMillis", 1, 5'000, 30'000},
    {"wallTimeMs", 100, 10'000, 60'000},
    {"memoryBytes", 16 * kMebibyte, 256 * kMebibyte, 512 * kMebibyte},
    {"processes", 1, 16, 64},
    {"diskBytes", kMebibyte, 64 * kMebibyte, 1024 * kMebibyte},
    {"outputBytes", 1, 65'536, kMebibyte},
    {"artifactBytes", 1, kMebibyte, kMebibyte},
};

}  // namespace

json::Value RunLimitsSchema() {
  json::Object properties;
  for (const Range& range : kRanges) {
    properties.emplace_back(
        range.name,
        json::Object{
            {"type", "integer"},
            {"minimum", range.least},
            {"maximum", range.most},
            {"default", range.most},
            {"description", absl::StrCat("At most ", range.most_if_short, " in the short class.")},
        });
  }
  return json::Object{
      {"type", "object"},
      {"description", "The call is in the cheaper, short class only if every limit fits it."},
      {"additionalProperties", false},
      {"properties", std::move(properties)}};
}

json::Value CompleteRunLimits(const json::Value& asked) {
  json::Object limits;
  for (const Range& range : kRanges) {
    limits.emplace_back(range.name, asked[range.name].AsInteger().value_or(range.most));
  }
  return limits;
}

void PlanRunLimits(const json::Value& asked, job::v1::Job& job) {
  const json::Value complete = CompleteRunLimits(asked);
  const auto limit = [&](std::string_view name) { return complete[name].AsInteger().value_or(0); };
  const bool is_short = std::ranges::all_of(
      kRanges, [&](const Range& range) { return limit(range.name) <= range.most_if_short; });
  job.set_price_class(is_short ? kShortClass : kStandardClass);

  job::v1::Limits& limits = *job.mutable_limits();
  *limits.mutable_cpu_time() = TimeUtil::MillisecondsToDuration(limit("cpuMillis"));
  *limits.mutable_wall_time() = TimeUtil::MillisecondsToDuration(limit("wallTimeMs"));
  limits.set_memory_bytes(limit("memoryBytes"));
  limits.set_processes(static_cast<int>(limit("processes")));
  limits.set_disk_bytes(limit("diskBytes"));
  limits.set_output_bytes(limit("outputBytes"));
  limits.set_kept_output_bytes(limit("outputBytes"));
  limits.set_artifact_bytes(limit("artifactBytes"));
}

}  // namespace tollbox::operations
