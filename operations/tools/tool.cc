#include "operations/tools/tool.h"

#include "libs/json/json.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

constexpr std::string_view kRealRunPriceClass = "tool";
constexpr int kWallSeconds = 10;

json::Value RenderTool(const json::Value& schema, const Call& call, const job::v1::Job& job,
                       const job::v1::Outcome& outcome) {
  // The output may wrap input that was itself as deep as we allow.
  absl::StatusOr<json::Value> output = json::Parse(outcome.tool_output_json(), 2 * json::kMaxDepth);
  const bool completed = outcome.exit_code() == 0 && output.ok();
  json::Value result = json::Object{{"output", completed ? *std::move(output) : json::Value()},
                                    {"exitCode", completed ? 0 : 1}};
  if (!completed) result.Set("error", outcome.tool_error());
  // With "filter" for "where", every row would come back as if it had matched.
  json::Value arguments = call.arguments;
  arguments.Erase("agentId");
  const std::vector<std::string> ignored = DescribeIgnored(schema, arguments);
  if (!ignored.empty()) result.Set("warnings", json::Array(ignored.begin(), ignored.end()));
  return json::Object{{"tool", job.operation()},
                      {"dryRun", job.dry_run()},
                      {"status", completed ? "completed" : "failed"},
                      {"result", std::move(result)},
                      {"iamApproved", true}};
}

}  // namespace

Operation Tool(std::string name, std::string description, std::string_view schema,
               std::string_view example) {
  return {
      .name = std::move(name),
      .description = std::move(description),
      .is_tool = true,
      .schema = Literal(schema),
      .example = Literal(example),
      .price_classes = {std::string(kDryRunPriceClass), std::string(kRealRunPriceClass)},
      .plan = [](const Call& call) -> absl::StatusOr<job::v1::Job> {
        return ToolJob(call.arguments, call.dry_run);
      },
      .render = std::bind_front(RenderTool, Literal(schema)),
  };
}

job::v1::Job ToolJob(const json::Value& arguments, bool dry_run) {
  job::v1::Job job;
  job.set_price_class(dry_run ? kDryRunPriceClass : kRealRunPriceClass);
  job.set_dry_run(dry_run);
  job.mutable_limits()->mutable_wall_time()->set_seconds(kWallSeconds);
  job.mutable_tool()->set_arguments_json(json::Write(arguments));
  return job;
}

}  // namespace tollbox::operations
