#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "gateway/mcp/tools/tools.h"
#include "gateway/request/qualify.h"
#include "operations/browser/browser.h"
#include "operations/catalog/catalog.h"
#include "operations/models/models.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using operations::Operation;

constexpr std::string_view kDryRun = "dryRun";

bool HasRealRun(const Operation& tool) { return tool.price_classes.size() > 1; }
// A dry run of any other tool gives the true answer.
bool Simulates(const Operation& tool) { return tool.captures_first || !HasRealRun(tool); }

json::Value SchemaOf(const Operation& operation) {
  if (!operation.is_tool) return operation.schema;
  const std::string_view advice =
      !HasRealRun(operation) ? "Leave it out: this tool has only a dry run."
      : Simulates(operation) ? "A dry run is only simulated. Set it to false for the real answer."
                             : "Leave it out: this tool's dry run gives the true answer.";
  return WithProperty(operation.schema, kDryRun,
                      Object{{"type", "boolean"}, {"default", true}, {"description", advice}});
}

std::string PriceOf(const Operation& operation, const Listing& listing) {
  const std::vector<std::string>& classes = operation.price_classes;
  const std::string usual = listing.Price(classes[0]);
  std::vector<std::string> prices = {usual};
  for (const std::string& other : classes | std::views::drop(1)) {
    if (listing.Price(other) == usual) continue;
    prices.push_back(absl::StrCat(
        listing.Price(other), operation.is_tool ? " with dryRun false" : " in the class " + other));
  }
  return absl::StrJoin(prices, ", or ");
}

Task<Answer<Result>> RunJob(Pipeline& pipeline, const Operation& operation, ToolCall call) {
  Request request = RequestFor(std::move(call), operation, pipeline.settings().ceilings);
  if (operation.is_tool) {
    request.call.dry_run = request.call.arguments[kDryRun].AsBool().value_or(true);
    request.call.arguments.Erase(kDryRun);
  }
  CO_RETURN_IF_REFUSED(Qualify(request));
  Answer<Reply> reply = co_await pipeline.Run(request);
  CO_RETURN_IF_REFUSED(reply);

  Object enclosed;
  if (operation.enclose != nullptr) {
    enclosed = operation.enclose(request.call,
                                 {reply->job_id, reply->result, reply->payment, reply->reference});
  }
  Result result = Result::Of(*reply, std::move(enclosed));
  if (request.call.dry_run && Simulates(operation)) {
    result.Say(absl::StrCat("This answer was simulated. For a real one, call ",
                            HasRealRun(operation) ? operation.name : "http_get",
                            " with dryRun set to false."));
  }
  co_return result;
}

// The example, with no limits of its own, under the caller's grant.
Request UsualRequest(const Operation& operation, const Listing& listing) {
  Request request{
      .caller = listing.caller,
      .operation = &operation,
      .call = {.arguments = operation.example, .dry_run = true, .ceilings = listing.ceilings}};
  request.call.arguments.Erase("limits");
  // A grant may be too narrow even for that, and then the job has no limits to tell.
  if (!Qualify(request)) request.job.Clear();
  return request;
}

Tool ToolOf(Pipeline& pipeline, const Operation& operation) {
  // Many clients allow no dot in a name.
  Tool tool{.name = absl::StrReplaceAll(operation.name, {{".", "_"}}),
            .operation = operation.name,
            .input_schema = SchemaOf(operation),
            .annotations = {{"destructiveHint", false}}};
  if (operation.is_tool) tool.annotations.emplace_back("openWorldHint", operation.captures_first);
  tool.run = std::bind_front(RunJob, std::ref(pipeline), std::cref(operation));
  tool.describe = [&operation](const Listing& listing) {
    return Describe(operation.description, PriceOf(operation, listing),
                    LimitsOf(operation, listing),
                    operations::PortableArguments(operation.schema, operation.example));
  };
  return tool;
}

}  // namespace

std::vector<Tool> JobTools(Pipeline& pipeline) {
  std::vector<Tool> tools;
  for (const Operation& operation : operations::All()) tools.push_back(ToolOf(pipeline, operation));
  return tools;
}

operations::Ceilings CeilingsOf(const Operation& operation, const Listing& listing) {
  return UsualRequest(operation, listing).call.ceilings;
}

std::string LimitsOf(const Operation& operation, const Listing& listing) {
  const Request request = UsualRequest(operation, listing);
  const job::v1::Limits& limits = request.job.limits();
  // The browser's wall time is only a backstop.
  const json::Value visit = operations::BrowserArgumentsOf(request.job);
  const int64_t seconds =
      visit["timeout_ms"].AsInteger().value_or(limits.wall_time().seconds() * 1000) / 1000;
  std::string text = absl::StrCat(seconds, " s");
  if (!operation.schema["properties"]["timeout_ms"].IsNull()) {
    absl::StrAppend(&text, ", or up to ", ToInt64Seconds(request.call.ceilings.wall_time),
                    " s with timeout_ms");
  }
  if (operation.is_tool) return text + "; 2 MiB of arguments";
  absl::StrAppend(&text, "; ", limits.memory_bytes() >> 20, " MiB of memory; no network");
  return request.job.command().forbid_network() ? text : text + " unless the operator allows it";
}

}  // namespace tollbox::gateway::mcp
