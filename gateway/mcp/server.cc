#include "gateway/mcp/server.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "gateway/mcp/settings.h"
#include "gateway/mcp/tools/tools.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/request/credentials.h"
#include "gateway/request/qualify.h"
#include "libs/json/json.h"
#include "libs/text/text.h"
#include "operations/catalog/catalog.h"
#include "operations/mcp_meta.h"
#include "operations/models/models.h"
#include "operations/schema.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using json::Value;

// It stands in for headers, and has their limit.
constexpr size_t kMaxMetaBytes = 32 << 10;
// How long a client may keep a list, which policy and prices change.
constexpr int kListLifeMs = 60'000;
// A batch's replies are held until its end, so no further call starts once they are this large.
constexpr size_t kMaxBatchReplyBytes = 1 << 20;

constexpr std::string_view kInstructions =
    "Tollbox runs code in sandboxes, and gives each job a receipt. For one command, use exec. For "
    "work of several steps, call sandbox_start once and then sandbox_exec or sandbox_code: files "
    "and background "
    "processes last until sandbox_stop. Each description gives the tool's price. Bad arguments and "
    "refusals cost nothing, and their `detail` says what to do.";

Value Greeting() {
  return Object{{"capabilities", Object{{"tools", Object{}}}}, {"instructions", kInstructions}};
}

Value Initialize(const Message& message) {
  const std::string_view asked = message.params["protocolVersion"].Text();
  Value result = Greeting();
  result.Set("protocolVersion",
             std::ranges::contains(kHandshakeRevisions, asked) ? asked : kHandshakeRevisions[0]);
  result.Set("serverInfo", ServerInfo());
  return result;
}

Value Cacheable(Value result) {
  result.Set("ttlMs", kListLifeMs);
  result.Set("cacheScope", "private");
  return result;
}

http::Response Deliver(const Message& message, const Result& result) {
  const bool whole = message.params["_meta"]["tollbox/whole"] == true;
  http::Response response = Respond(message, result.Render(whole));
  response.on_delivered = result.on_delivered;
  return response;
}

// A model sees only what comes as a tool's result. Elsewhere the status serves as the error's code.
http::Response Refusal(const Message& message, const Problem& problem) {
  const Result result = Result::Of(problem);
  if (message.method == "tools/call") return Deliver(message, result);
  return Respond(message, Fault{200, problem.status(), problem.detail(), result.fields});
}

// A job's warnings are in its stored reply already, where its receipt covers them.
void AddWarnings(const Tool& tool, Value arguments, Result& result) {
  if (!result.fields["jobId"].IsNull()) return;
  for (const std::string_view name : {"agentId", "sessionToken"}) arguments.Erase(name);
  const std::vector<std::string> ignored =
      operations::DescribeIgnored(tool.input_schema, arguments);
  if (!ignored.empty()) result.fields.Set("warnings", json::Array(ignored.begin(), ignored.end()));
}

Answer<ToolCall> ReadCall(const Tool& tool, const Value& params, Origin origin,
                          job::v1::Caller caller) {
  const Value sent = params["arguments"].IsNull() ? Object() : params["arguments"];
  if (!sent.AsObject()) {
    return Refuse(ProblemKind::kInvalid, "invalid_request",
                  absl::StrCat("arguments must be an object, not ", sent.TypeName(), "."));
  }
  std::vector<std::string> warnings;
  const Answer<Value> mended = MendArguments(tool.input_schema, sent, *origin.ticket, warnings);
  if (!mended) return std::unexpected(mended.error());
  const Value& arguments = *mended;
  const absl::Status fits = operations::CheckSchema(tool.input_schema, arguments);
  if (!fits.ok()) return Refuse(ProblemKind::kInvalid, "invalid_request", fits.message());
  const Value& meta = params["_meta"];
  std::string meta_text = meta.AsObject() ? json::Write(meta) : "{}";
  if (meta_text.size() > kMaxMetaBytes) {
    return Refuse(ProblemKind::kTooLarge, "too_large", "_meta must be at most 32 KiB.");
  }
  const Value& own_key = meta["tollbox/idempotency-key"];
  Answer<std::string> key = ReadIdempotencyKey(
      own_key.AsString() ? own_key.Text() : FindHeader(origin.headers, "idempotency-key"));
  if (!key) return std::unexpected(key.error());
  const Answer<std::string> agent_id = ReadAgentId(arguments["agentId"]);
  if (!agent_id) return std::unexpected(agent_id.error());

  caller.set_agent_id(*agent_id);
  origin.headers.emplace(origin.headers.begin(), operations::kMcpMetaHeader, std::move(meta_text));
  return ToolCall{.origin = std::move(origin),
                  .caller = std::move(caller),
                  .arguments = arguments,
                  .sent = sent,
                  .warnings = std::move(warnings),
                  .idempotency_key = *std::move(key)};
}

}  // namespace

Server::Server(Settings settings, Pipeline& pipeline, Sessions& sessions, const Services& services,
               Scope& scope)
    : settings_(std::move(settings)),
      pipeline_(pipeline),
      services_(services),
      handles_(services, scope, settings_.answer_within),
      agent_(std::make_unique<agent::Agent>(settings_.agent, sessions)),
      tools_(JobTools(pipeline)) {
  tools_.append_range(SessionTools(sessions, *agent_, pipeline.settings().ceilings));
  tools_.push_back(handles_.Collector());
}

void Server::AddTo(http::Router& router) const {
  for (const char* path : {"/mcp", "/mcp/jsonrpc"}) {
    router.Add({"POST", path, kMaxMessageBytes, std::bind_front(&Server::Serve, this)});
  }
}

Task<Answer<http::Response>> Server::Serve(http::Request request) const {
  const std::string_view page = FindHeader(request.origin.headers, "origin");
  if (!page.empty() &&
      !IsApproved(page, pipeline_.settings().public_url, settings_.allowed_origins)) {
    co_return Refuse(ProblemKind::kDenied, "origin_not_allowed",
                     absl::StrCat("Pages of ", text::Quote(page),
                                  " may not call this server. Its operator can add them to "
                                  "gateway.mcp.allowed_origins."));
  }
  Answer<job::v1::Caller> caller = co_await pipeline_.Identify(request.origin);
  if (!caller && KindOf(caller.error()) == ProblemKind::kUnauthenticated)
    co_return std::unexpected(caller.error());
  Message message;
  if (const auto read = ReadMessage(request.origin.headers, request.body, message); !read) {
    co_return Respond(message, read.error());
  }
  if (message.id.IsNull() && message.batch.empty()) co_return http::Response{.status = 202};
  if (request.body.size() > kMaxJsonBytes && message.params["name"] != "sandbox_write_file") {
    co_return Refusal(message, MakeProblem(ProblemKind::kTooLarge, "too_large",
                                           "A message must be at most 2 MiB. Send large data to a "
                                           "session, with sandbox_write_file."));
  }
  request.body = std::string();
  if (!message.batch.empty()) co_return co_await ServeBatch(message.batch, request.origin, caller);
  co_return co_await ServeMessage(message, std::move(request.origin), std::move(caller));
}

// In turn, since they share the request's memory and its time to answer.
Task<http::Response> Server::ServeBatch(const json::Array& batch, const Origin& origin,
                                        const Answer<job::v1::Caller>& caller) const {
  std::vector<std::string> replies;
  std::vector<std::function<void()>> deliveries;
  size_t bytes = 0;
  for (const Value& member : batch) {
    Message message;
    const auto read = ReadParsed(origin.headers, member, message);
    if (read && message.id.IsNull()) continue;
    http::Response response;
    if (!read) {
      response = Respond(message, read.error());
    } else if (bytes > kMaxBatchReplyBytes || origin.hung_up.IsSet()) {
      response = Refusal(message, MakeProblem(ProblemKind::kUnavailable, "overloaded",
                                              "This call was not started, since those before it "
                                              "used up the batch's time or room. Send it alone."));
    } else {
      response = co_await ServeMessage(message, origin, caller);
    }
    bytes += response.body.size();
    replies.push_back(std::move(response.body));
    if (response.on_delivered) deliveries.push_back(std::move(response.on_delivered));
  }
  if (replies.empty()) co_return http::Response{.status = 202};
  http::Response response =
      http::TextResponse(absl::StrCat("[", absl::StrJoin(replies, ","), "]"), "application/json");
  response.on_delivered = [deliveries = std::move(deliveries)] {
    for (const auto& deliver : deliveries) deliver();
  };
  co_return response;
}

Task<http::Response> Server::ServeMessage(const Message& message, Origin origin,
                                          Answer<job::v1::Caller> caller) const {
  if (!caller) co_return Refusal(message, caller.error());
  Answer<http::Response> response =
      co_await Dispatch(message, std::move(origin), *std::move(caller));
  co_return response ? *std::move(response) : Refusal(message, response.error());
}

Task<Answer<http::Response>> Server::Dispatch(const Message& message, Origin origin,
                                              job::v1::Caller caller) const {
  if (message.method == "tools/call") {
    co_return co_await CallTool(message, std::move(origin), std::move(caller));
  }
  if (message.method == "tools/list") {
    Answer<Value> list = co_await ListTools(std::move(caller));
    CO_RETURN_IF_REFUSED(list);
    co_return Respond(message, message.stateless ? Cacheable(*list) : *list);
  }
  if (message.method == "server/discover") {
    Value result = Cacheable(Greeting());
    result.Set("supportedVersions", SupportedRevisions());
    co_return Respond(message, result);
  }
  if (!message.stateless && message.method == "initialize") {
    co_return Respond(message, Initialize(message));
  }
  if (!message.stateless && message.method == "ping") co_return Respond(message, Value(Object()));
  co_return Respond(message, Fault{message.stateless ? 404 : 200, kMethodNotFound,
                                   absl::StrCat("There is no method ", text::Quote(message.method),
                                                ". This server has only tools.")});
}

Task<Answer<Value>> Server::ListTools(job::v1::Caller caller) const {
  iam::v1::ListHiddenRequest question;
  *question.mutable_caller() = caller;
  auto hidden = co_await services_.iam.Ask<iam::v1::ListHiddenResponse>(question);
  CO_RETURN_IF_REFUSED(hidden);
  payment::v1::ListPricesRequest request;
  *request.mutable_caller() = caller;
  auto listed = co_await services_.payment.Ask<payment::v1::ListPricesResponse>(request);
  CO_RETURN_IF_REFUSED(listed);
  const Listing listing{.prices = {listed->prices().begin(), listed->prices().end()},
                        .caller = std::move(caller),
                        .ceilings = pipeline_.settings().ceilings};

  json::Array tools;
  for (const Tool& tool : tools_) {
    if (std::ranges::contains(hidden->always_refused(), tool.operation)) continue;
    if (tool.operation.empty() && tools.empty()) continue;
    tools.emplace_back(Object{{"name", tool.name},
                              {"description", tool.describe(listing)},
                              {"inputSchema", operations::PortableSchema(tool.input_schema)},
                              {"outputSchema", OutputSchema(tool.gives)},
                              {"annotations", tool.annotations}});
  }
  co_return Object{{"tools", std::move(tools)}};
}

Task<Answer<http::Response>> Server::CallTool(const Message& message, Origin origin,
                                              job::v1::Caller caller) const {
  const std::string_view name = message.params["name"].Text();
  const auto tool = std::ranges::find_if(tools_, [&](const Tool& tool) {
    return !name.empty() && (tool.name == name || tool.operation == name);
  });
  if (tool == tools_.end() && std::ranges::contains(operations::BlockedNames(), name)) {
    co_return std::unexpected(co_await pipeline_.NoteIfBlocked(
        origin, caller, name, Resolve(operations::Find(name)).error()));
  }
  if (tool == tools_.end()) {
    const std::vector<std::string> names(std::from_range,
                                         tools_ | std::views::transform(&Tool::name));
    const std::optional<std::string> closest = text::Closest(name, names);
    co_return Respond(message, Fault{200, kInvalidParams,
                                     absl::StrCat("There is no tool ", text::Quote(name), ". ",
                                                  closest ? "Did you mean " + *closest + "?"
                                                          : "tools/list gives them all.")});
  }
  const std::shared_ptr<ReplyMemory> memory = origin.reply_memory;
  Answer<ToolCall> call = ReadCall(*tool, message.params, std::move(origin), std::move(caller));
  CO_RETURN_IF_REFUSED(call);
  const Value arguments = call->arguments;
  Answer<Result> result = co_await handles_.RunInTime(*tool, *std::move(call));
  CO_RETURN_IF_REFUSED(result);
  AddWarnings(*tool, arguments, *result);
  http::Response response = Deliver(message, *result);
  // Here, so that a refusal comes as the tool's result.
  CO_RETURN_IF_REFUSED(memory->Keep(response.body.size()));
  co_return response;
}

}  // namespace tollbox::gateway::mcp
