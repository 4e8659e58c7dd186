#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "gateway/e2b/cell_stream.h"
#include "gateway/e2b/exchange.h"
#include "gateway/e2b/refusals.h"
#include "gateway/e2b/routes.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::e2b {
namespace {

using json::Object;
using json::Value;
using sandbox::v1::Context;

constexpr absl::Duration kLongestCell = absl::Hours(1);
constexpr absl::Duration kFirstTurnPause = absl::Milliseconds(50);
constexpr absl::Duration kLongestTurnPause = absl::Seconds(1);
constexpr size_t kMaxContextFolderBytes = 1024;
// Each has a context that is always there, and whose id is the language.
constexpr std::string_view kLanguages[] = {"python", "javascript", "typescript", "bash"};
constexpr std::string_view kDefaultContext = "default";

Answer<Context> DefaultContext(std::string_view written) {
  std::string language = written.empty() ? "python" : absl::AsciiStrToLower(written);
  if (language == "js") language = "javascript";
  if (language == "ts") language = "typescript";
  if (!std::ranges::contains(kLanguages, language)) {
    return NotOffered(absl::StrCat("cells in ", text::Quote(written)),
                      "Use python, javascript, typescript or bash.");
  }
  Context context;
  context.set_name(kDefaultContext);
  context.set_language(language);
  context.set_working_directory(AbsolutePath(""));
  return context;
}

const std::string& IdOf(const Context& context) {
  return context.name() == kDefaultContext ? context.language() : context.name();
}

Value ContextInfo(const Context& context) {
  return Object{{"id", IdOf(context)},
                {"language", context.language()},
                {"cwd", context.working_directory()}};
}

// Makes the change, if any, and gives all of them.
Task<Answer<std::vector<Context>>> UpdateContexts(Sandbox& sandbox,
                                                  sandbox::v1::UpdateContextsRequest change = {}) {
  auto named = co_await sandbox.Ask<sandbox::v1::UpdateContextsResponse>(std::move(change));
  CO_RETURN_IF_REFUSED(named);
  std::vector<Context> contexts;
  for (const std::string_view language : kLanguages) contexts.push_back(*DefaultContext(language));
  contexts.append_range(named->contexts());
  co_return contexts;
}

Task<Answer<Context>> FindContext(Sandbox& sandbox, std::string_view id) {
  auto contexts = co_await UpdateContexts(sandbox);
  CO_RETURN_IF_REFUSED(contexts);
  const auto found = std::ranges::find(*contexts, id, IdOf);
  if (found != contexts->end()) co_return *found;
  co_return Refuse(ProblemKind::kNotFound, "not_found",
                   "This sandbox has no such context. One lasts as long as its processes do.");
}

// The SDKs send no timeout, and hang up when theirs has passed. A cell in the foreground keeps its
// session from expiring, so it may not run far past the time that is paid for.
absl::Duration CellTimeLimit(const Sandbox& sandbox) {
  if (const job::v1::Limits& granted = sandbox.session().owner().ceilings();
      granted.has_wall_time())
    return rpc::FromProto(granted.wall_time());
  return std::max(std::min(sandbox.paid_time(), kLongestCell),
                  sandbox.backend().pipeline.settings().ceilings.wall_time);
}

// A context runs one cell at a time, and the SDKs expect the others to wait.
Task<Answer<Reply>> RunInTurn(Sandbox sandbox, Request asked) {
  for (absl::Duration pause = kFirstTurnPause;; pause = std::min(2 * pause, kLongestTurnPause)) {
    const absl::Duration limit = CellTimeLimit(sandbox);
    Object arguments = *asked.sent.AsObject();
    arguments.emplace_back("timeout_ms", absl::ToInt64Milliseconds(limit));
    Request cell = sandbox.JobRequest(*asked.operation, std::move(arguments));
    cell.call.ceilings.wall_time = limit;
    cell.feed = asked.feed;
    // The further tries are ours, so they do not count among the client's failed payments.
    if (pause != kFirstTurnPause) cell.origin.ticket = nullptr;
    Answer<Reply> reply = co_await sandbox.Run(std::move(cell));
    if (reply || reply.error().code() != "session_busy" || !sandbox.sessions().is_following())
      co_return reply;
    if (co_await asked.origin.hung_up.WaitFor(pause)) co_return reply;
    CO_RETURN_IF_REFUSED(co_await sandbox.Refresh());
  }
}

Responding Execute(Sandbox sandbox, http::Request received) {
  Answer<Value> parsed = ParseBody(received.body);
  CO_RETURN_IF_REFUSED(parsed);
  const Value& body = *parsed;
  Answer<Context> context = DefaultContext(body["language"].Text());
  if (!body["context_id"].IsNull())
    context = co_await FindContext(sandbox, body["context_id"].Text());
  CO_RETURN_IF_REFUSED(context);
  if (body["code"].AsString() && absl::StripAsciiWhitespace(body["code"].Text()).empty())
    co_return http::TextResponse("{\"type\":\"end_of_execution\"}\n", "application/x-ndjson");

  Request cell =
      sandbox.JobRequest(operations::SandboxCode(), {{"code", body["code"]},
                                                     {"language", context->language()},
                                                     {"context", context->name()},
                                                     {"cwd", context->working_directory()},
                                                     {"env", body["env_vars"]},
                                                     {"describe", true}});
  std::shared_ptr<Feed> feed =
      sandbox.backend().pipeline.Stream(std::move(cell), std::bind_front(RunInTurn, sandbox));
  const Feed::Event first = *co_await feed->Next(absl::InfiniteDuration());
  std::string job_id;
  if (const auto* started = std::get_if<Feed::Started>(&first)) job_id = started->job_id;
  if (const auto* reply = std::get_if<Answer<Reply>>(&first)) {
    if (!*reply) co_return std::unexpected(reply->error());
    feed->Push(first);
  }
  co_return StreamCell(std::move(sandbox), std::move(job_id), std::move(feed));
}

Responding ListContexts(Sandbox sandbox, http::Request) {
  auto contexts = co_await UpdateContexts(sandbox);
  CO_RETURN_IF_REFUSED(contexts);
  co_return http::JsonResponse(
      json::Array(std::from_range, *contexts | std::views::transform(ContextInfo)));
}

// Its interpreter starts with its first cell, so this runs nothing and is free.
Responding CreateContext(Sandbox sandbox, http::Request received) {
  Answer<Value> body = ParseBody(received.body);
  CO_RETURN_IF_REFUSED(body);
  Answer<Context> context = DefaultContext((*body)["language"].Text());
  CO_RETURN_IF_REFUSED(context);
  context->set_name(crypto::RandomUuid());
  context->set_working_directory(AbsolutePath((*body)["cwd"].Text()));
  if (context->working_directory().size() > kMaxContextFolderBytes)
    co_return Invalid("cwd must be at most 1024 bytes.");
  sandbox::v1::UpdateContextsRequest change;
  *change.mutable_add() = *context;
  CO_RETURN_IF_REFUSED(co_await UpdateContexts(sandbox, std::move(change)));
  co_return http::JsonResponse(ContextInfo(*context));
}

Responding RestartContext(Sandbox sandbox, http::Request received) {
  Answer<Context> context = co_await FindContext(sandbox, received.first_parameter);
  CO_RETURN_IF_REFUSED(context);
  sandbox::v1::ReadCommandRequest kill;
  kill.set_command_id(absl::StrCat(context->language(), "-", context->name()));
  kill.set_kill(true);
  // It has no interpreter until its first cell.
  Answer<Value> killed = co_await sandbox.sessions().ReadCommand(sandbox.access(), std::move(kill));
  if (killed || KindOf(killed.error()) == ProblemKind::kNotFound) co_return NoContent();
  co_return std::unexpected(std::move(killed.error()));
}

Responding RemoveContext(Sandbox sandbox, http::Request received) {
  sandbox::v1::UpdateContextsRequest change;
  change.set_remove(received.first_parameter);
  CO_RETURN_IF_REFUSED(co_await RestartContext(sandbox, std::move(received)));
  CO_RETURN_IF_REFUSED(co_await UpdateContexts(sandbox, std::move(change)));
  co_return NoContent();
}

Responding ServeInterpreter(const Backend& backend, session::v1::TokenKind kind,
                            Responding (*handler)(Sandbox, http::Request), http::Request received) {
  Answer<Sandbox> sandbox = co_await Sandbox::Enter(backend, received.origin, kind);
  CO_RETURN_IF_REFUSED(sandbox);
  co_return co_await handler(*std::move(sandbox), std::move(received));
}

}  // namespace

void AddInterpreterRoutes(http::Router& router, const Backend& backend) {
  const auto add = [&](const char* method, const char* path, session::v1::TokenKind kind,
                       Responding (*handler)(Sandbox, http::Request)) {
    router.Add({.method = method,
                .path = path,
                .max_body_bytes = kMaxRequestBytes,
                .handler = std::bind_front(ServeInterpreter, std::cref(backend), kind, handler),
                .refusal = SandboxRefusal});
  };
  using enum session::v1::TokenKind;
  add("POST", "/execute", TOKEN_KIND_ACCESS, Execute);
  // The SDKs send only the traffic token with these.
  add("GET", "/contexts", TOKEN_KIND_TRAFFIC, ListContexts);
  add("POST", "/contexts", TOKEN_KIND_TRAFFIC, CreateContext);
  add("DELETE", "/contexts/{id}", TOKEN_KIND_TRAFFIC, RemoveContext);
  add("POST", "/contexts/{id}/restart", TOKEN_KIND_TRAFFIC, RestartContext);
}

}  // namespace tollbox::gateway::e2b
