#include "gateway/request/qualify.h"
#include "gateway/rest/job_exchange.h"
#include "gateway/rest/routes.h"
#include "libs/json/json.h"
#include "operations/catalog/catalog.h"
#include "operations/schema.h"

namespace tollbox::gateway::rest {
namespace {

using json::Object;
using operations::Operation;

// How one route's body becomes a job.
struct JobRoute {
  // Whose price is quoted to a directory that probes with an empty body. Null if it is free.
  const Operation* quoted;
  Answer<> (*qualify)(Request& request, const Operation* quoted);
  IssueSecrets issue_secrets = nullptr;
};

Answer<> QualifyBody(Request& request, const Operation* operation) {
  request.operation = operation;
  request.call.arguments = request.sent;
  request.redacted = operation->Redact(request.sent);
  request.warnings.append_range(IgnoredArguments(*operation, request.sent));
  return Qualify(request);
}

Answer<> QualifyToolCall(Request& request, bool simulated) {
  static const json::Value& schema = *new json::Value(operations::Literal(R"({
    "required": ["tool"],
    "properties": {
      "tool": {
        "type": "object",
        "required": ["name"],
        "properties": {"name": {"type": "string"}, "args": {"type": "object"}}
      },
      "dryRun": {"type": "boolean"},
      "agentId": {}
    }
  })"));
  if (const absl::Status fits = operations::CheckSchema(schema, request.sent); !fits.ok()) {
    return Refuse(ProblemKind::kInvalid, "invalid_request", fits.message());
  }
  request.warnings.append_range(operations::DescribeIgnored(schema, request.sent));
  if (simulated && request.sent["dryRun"] == false) {
    request.warnings.emplace_back(R"("dryRun" was ignored. For a real run, use POST /exec/tool.)");
  }
  json::Value tool = request.sent["tool"];
  const Answer<const Operation*> operation = Resolve(operations::FindTool(tool["name"].Text()));
  if (!operation) return std::unexpected(operation.error());

  request.operation = *operation;
  request.call.arguments = tool["args"].IsNull() ? Object() : tool["args"];
  request.call.dry_run = simulated || request.sent["dryRun"].AsBool().value_or(true);
  tool.Set("args", request.operation->Redact(request.call.arguments));
  request.redacted = request.sent;
  request.redacted.Set("tool", std::move(tool));
  const Answer<> qualified = Qualify(request, "tool.args.");
  if (simulated) request.job.set_price_class(operations::kFreePriceClass);
  return qualified;
}

Task<Answer<Reply>> RunQualified(Pipeline& pipeline, Request request) {
  co_return co_await pipeline.Run(request);
}

Task<Answer<http::Response>> RunJob(Pipeline& pipeline, JobRoute route, http::Request received) {
  Answer<Request> read = co_await ReadJobRequest(pipeline, route.quoted, std::move(received));
  CO_RETURN_IF_REFUSED(read);
  Request& request = *read;
  request.issue_secrets = route.issue_secrets;
  if (Answer<> qualified = route.qualify(request, route.quoted); !qualified) {
    co_return std::unexpected(co_await pipeline.NoteIfBlocked(
        request.origin, request.caller, request.sent["tool"]["name"].Text(), qualified.error()));
  }
  co_return co_await RespondWith(pipeline, std::move(request),
                                 std::bind_front(RunQualified, std::ref(pipeline)));
}

Task<Answer<http::Response>> ListTools(const Pipeline& pipeline, http::Request request) {
  Answer<job::v1::Caller> caller = co_await pipeline.Identify(request.origin);
  CO_RETURN_IF_REFUSED(caller);
  Answer<std::set<std::string>> hidden = co_await pipeline.Hidden(*caller);
  CO_RETURN_IF_REFUSED(hidden);
  json::Array tools;
  for (const Operation& operation : operations::All()) {
    if (!operation.is_tool || hidden->contains(operation.name)) continue;
    tools.emplace_back(Object{{"name", operation.name},
                              {"description", operation.description},
                              {"inputSchema", operation.schema},
                              {"example", operation.example}});
  }
  const std::vector<std::string> blocked = operations::BlockedNames();
  co_return http::JsonResponse(Object{{"tools", std::move(tools)},
                                      {"blocked", json::Array(blocked.begin(), blocked.end())}});
}

}  // namespace

void AddJobRoutes(http::Router& router, Pipeline& pipeline) {
  const auto add = [&](std::string path, JobRoute route) {
    router.Add({"POST", std::move(path), kMaxJsonBytes,
                std::bind_front(RunJob, std::ref(pipeline), route)});
  };
  for (const Operation& operation : operations::All()) {
    if (!operation.route.empty()) add(operation.route, {&operation, QualifyBody});
  }
  add("/exec/tool", {*operations::Find("hash_generate"), [](Request& request, const Operation*) {
                       return QualifyToolCall(request, false);
                     }});
  add("/exec/simulate",
      {nullptr, [](Request& request, const Operation*) { return QualifyToolCall(request, true); }});
  router.Add({"GET", "/exec/tools", 0, std::bind_front(ListTools, std::cref(pipeline))});
}

void AddPrivateJobRoute(http::Router& router, Pipeline& pipeline, const Operation& operation,
                        IssueSecrets issue_secrets) {
  const JobRoute route = {&operation, QualifyBody, std::move(issue_secrets)};
  router.Add(
      {"POST", operation.route, kMaxJsonBytes, std::bind_front(RunJob, std::ref(pipeline), route)});
}

}  // namespace tollbox::gateway::rest
