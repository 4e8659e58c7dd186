#pragma once

#include <absl/time/time.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "gateway/mcp/tools/result.h"
#include "gateway/request/request.h"

namespace tollbox::gateway::mcp {

// One `tools/call`.
struct ToolCall {
  // Its headers include the message's `_meta`, for payment-svc.
  Origin origin;
  job::v1::Caller caller;
  // As they were meant. They fit the tool's schema, and are what the policy judges.
  json::Value arguments;
  // As they were sent, which is what a receipt commits to.
  json::Value sent;
  std::vector<std::string> warnings;
  std::string idempotency_key;
  // A tool that chooses how long to wait answers by then.
  absl::Time deadline;
  // Takes the id of the call's job, if its result could be collected with a handle.
  std::function<void(const std::string& job_id)> on_held;
};

// What a description tells one caller.
struct Listing {
  // Such as "$0.01" or "free".
  std::string Price(const std::string& price_class) const;

  // In millionths of a dollar, by price class.
  std::map<std::string, int64_t> prices;
  job::v1::Caller caller;
  operations::Ceilings ceilings;
};

struct Tool {
  std::string name;
  // What a policy calls it. Empty if it only follows up on other tools.
  std::string operation;
  // What its arguments are checked against. Clients are shown its portable form.
  json::Value input_schema;
  // The members that its answer always has.
  json::Array gives = {"jobId", "proofHash"};
  // MCP's hints on what it does to the world.
  json::Object annotations = {};
  // For a model: what it does, its price, its limits and an example.
  std::function<std::string(const Listing&)> describe;
  std::function<Task<Answer<Result>>(ToolCall)> run;
};

// Reads arguments leniently. The request was admitted for what its text would take once parsed, so
// the JSON in its strings is counted against `ticket` here.
Answer<json::Value> MendArguments(const json::Value& schema, const json::Value& sent,
                                  Ticket& ticket, std::vector<std::string>& warnings);

// All of a job's request that is not in its arguments.
Request RequestFor(ToolCall call, const operations::Operation& operation,
                   const operations::Ceilings& ceilings);

// A description, from its parts.
std::string Describe(std::string_view purpose, std::string_view price, std::string_view limits,
                     const json::Value& example);

json::Value WithProperty(json::Value schema, std::string_view name, json::Value property);

}  // namespace tollbox::gateway::mcp
