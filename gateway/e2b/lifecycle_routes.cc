#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/rpc/time.h"
#include "gateway/e2b/refusals.h"
#include "gateway/e2b/routes.h"
#include "gateway/e2b/start.h"
#include "gateway/request/credentials.h"
#include "libs/text/text.h"

namespace tollbox::gateway::e2b {
namespace {

// Adds the image or the snapshot that the template names, and its size.
Task<Answer<>> ResolveTemplate(const ApiRequest& request, json::Value& arguments) {
  const Template named = Template::Parse(request.body["templateID"].Text());
  arguments.Set("size", named.size);
  auto offer = co_await request.backend.pipeline.sandboxes().Describe(request.caller);
  CO_RETURN_IF_REFUSED(offer);
  for (const auto& image : (*offer)->images()) {
    if (image.name() != named.name) continue;
    arguments.Set("image", named.name);
    co_return {};
  }
  auto snapshots =
      co_await ListSnapshots(request.backend.client.services().iam, {.owner = request.caller});
  CO_RETURN_IF_REFUSED(snapshots);
  for (const Snapshot& snapshot : *snapshots) {
    if (named.name.empty() || (snapshot.id() != named.name && snapshot.name() != named.name))
      continue;
    arguments.Set("snapshot", snapshot.id());
    co_return {};
  }
  co_return Refuse(ProblemKind::kNotFound, "not_found",
                   absl::StrCat("There is no template ", text::Quote(named.name),
                                ". Use base, code-interpreter-v1, an image that GET /images "
                                "lists, or a snapshot of yours."));
}

Responding Create(ApiRequest request) {
  Answer<StartPlan> plan = ReadCreate(request.body, request.backend.options);
  CO_RETURN_IF_REFUSED(plan);
  Answer<std::string> key =
      ReadIdempotencyKey(FindHeader(request.received.origin.headers, "idempotency-key"));
  CO_RETURN_IF_REFUSED(key);
  CO_RETURN_IF_REFUSED(co_await ResolveTemplate(request, plan->arguments));
  co_return (co_await Start(request, *std::move(plan), *std::move(key))).transform(Created);
}

json::Value DetailsOf(const Sandbox& sandbox) {
  const Session& session = sandbox.session();
  const session::v1::Terms& terms = session.terms();
  const absl::Time end = ResumesUnasked(session) ? absl::Now() + rpc::FromProto(session.time_left())
                                                 : TimeOf(session.expire_time());
  return json::Object{
      {"sandboxID", session.id()},
      {"templateID", session.image()},
      {"clientID", "tollbox"},
      {"envdVersion", kAgentVersion},
      {"state", sandbox.CheckRunning() ? "running" : "paused"},
      {"startedAt", IsoTime(TimeOf(session.create_time()))},
      {"endAt", IsoTime(end)},
      // Sessions share the cores, with no quota.
      {"cpuCount", 1},
      {"memoryMB", terms.limits().memory_bytes() >> 20},
      {"diskSizeMB", terms.limits().disk_bytes() >> 20},
      {"metadata", json::Object(terms.metadata().begin(), terms.metadata().end())},
      {"allowInternetAccess", !terms.forbid_network()},
      {"lifecycle", json::Object{{"onTimeout", terms.pause_on_expiry() ? "pause" : "kill"},
                                 {"autoResume", terms.sdk().auto_resume()}}}};
}

Responding GetInfo(ApiRequest request) {
  co_return (co_await NamedSandbox(request)).transform(DetailsOf).transform(http::JsonResponse);
}

bool MatchesFilters(const json::Value& details, Query& query) {
  // A query within the query, whose names and values are escaped once more.
  for (const auto& [name, value] : ParseQuery(query["metadata"])) {
    if (details["metadata"][UnescapeQuery(name)] != json::Value(UnescapeQuery(value))) return false;
  }
  const std::vector<std::string_view> states =
      absl::StrSplit(query["state"], ',', absl::SkipEmpty());
  return (states.empty() || std::ranges::contains(states, details["state"].Text())) &&
         (query["template"].empty() ||
          Template::Parse(query["template"]).name == details["templateID"].Text());
}

Responding ListSandboxes(ApiRequest request) {
  Query query = ParseQuery(request.received.query);
  // The first version lists only those that run, and has no pages.
  if (!request.received.origin.path.starts_with("/v2"))
    query.insert({{"state", "running"}, {"limit", absl::StrCat(INT32_MAX)}});
  absl::Time earliest = absl::InfinitePast();
  if (const std::string& time = query["startedAfter"];
      !time.empty() && !absl::ParseTime(absl::RFC3339_full, time, &earliest, nullptr)) {
    co_return Invalid("startedAfter must be a time such as 2026-01-02T03:04:05Z.");
  }
  auto sessions = co_await request.backend.client.List(request.caller.key_id());
  CO_RETURN_IF_REFUSED(sessions);
  std::vector<Listed> found;
  for (const Session& session : *sessions) {
    Listed item = {TimeOf(session.create_time()), session.id(),
                   DetailsOf(Sandbox(request.backend, Origin(), session))};
    if (item.created >= earliest && MatchesFilters(item.view, query))
      found.push_back(std::move(item));
  }
  co_return PageOf(std::move(found), std::move(query));
}

Responding KillSandbox(ApiRequest request) {
  Answer<Sandbox> sandbox = co_await NamedSandbox(request);
  CO_RETURN_IF_REFUSED(sandbox);
  CO_RETURN_IF_REFUSED(co_await sandbox->sessions().Stop(sandbox->access()));
  co_return NoContent();
}

Responding ChangeTimeout(ApiRequest request) {
  Answer<absl::Duration> timeout = ReadTimeout(request.body);
  CO_RETURN_IF_REFUSED(timeout);
  Answer<Sandbox> sandbox = co_await NamedSandbox(request);
  CO_RETURN_IF_REFUSED(sandbox);
  CO_RETURN_IF_REFUSED(sandbox->CheckRunning());
  CO_RETURN_IF_REFUSED(co_await sandbox->SetTimeout(*timeout, /*may_shorten=*/true));
  co_return NoContent();
}

Responding ConnectToSandbox(ApiRequest request) {
  Answer<absl::Duration> timeout = ReadTimeout(request.body);
  CO_RETURN_IF_REFUSED(timeout);
  Answer<Sandbox> sandbox = co_await NamedSandbox(request);
  CO_RETURN_IF_REFUSED(sandbox);
  const Session before = sandbox->session();
  const bool was_running = sandbox->CheckRunning().has_value();
  if (was_running) {
    CO_RETURN_IF_REFUSED(co_await sandbox->SetTimeout(*timeout, /*may_shorten=*/false));
  } else {
    CO_RETURN_IF_REFUSED(co_await sandbox->Resume(*timeout, request.body["memory"] != false));
  }
  // An error is the only way to tell the SDK's user that work was lost.
  if (!CauseOfRollback(before).IsNull()) {
    const json::Value saved_at = SavedAt(before);
    co_return Refuse(
        ProblemKind::kConflict, "session_rolled_back",
        absl::StrCat("This sandbox crashed. It runs again, with no processes, and with "
                     "its files as they were at ",
                     saved_at.IsNull() ? "its start" : saved_at.Text(),
                     ". Connect once more to go on from there."));
  }
  Answer<json::Value> connection = co_await Connection(request, sandbox->session());
  co_return connection.transform(was_running ? http::JsonResponse : Created);
}

Responding PauseSandbox(ApiRequest request) {
  Answer<Sandbox> sandbox = co_await NamedSandbox(request);
  CO_RETURN_IF_REFUSED(sandbox);
  CO_RETURN_IF_REFUSED(sandbox->CheckRunning());
  if (auto paused = co_await sandbox->sessions().Pause(sandbox->access()); !paused) {
    // The SDKs take any conflict for a sandbox that is paused already.
    if (paused.error().code() == "cannot_save") co_return Invalid(paused.error().detail());
    co_return std::unexpected(std::move(paused.error()));
  }
  if (request.body["memory"] == false) {
    Session session = sandbox->session();
    CO_RETURN_IF_REFUSED(co_await request.backend.client.Refresh(session));
    co_await request.backend.client.EndProcesses(session);
  }
  co_return NoContent();
}

}  // namespace

void AddLifecycleRoutes(http::Router& router, const Backend& backend) {
  for (const std::string version : {"", "/v2"}) {
    router.Add(ApiRoute(backend, "POST", absl::StrCat(version, "/sandboxes"), Create));
    router.Add(ApiRoute(backend, "GET", absl::StrCat(version, "/sandboxes"), ListSandboxes));
    router.Add(ApiRoute(backend, "POST", absl::StrCat(version, "/sandboxes/{id}/connect"),
                        ConnectToSandbox));
  }
  router.Add(ApiRoute(backend, "GET", "/sandboxes/{id}", GetInfo));
  router.Add(ApiRoute(backend, "DELETE", "/sandboxes/{id}", KillSandbox));
  router.Add(ApiRoute(backend, "POST", "/sandboxes/{id}/timeout", ChangeTimeout));
  router.Add(ApiRoute(backend, "POST", "/sandboxes/{id}/pause", PauseSandbox));
  router.Add(ApiRoute(backend, "POST", "/sandboxes/{id}/resume", ConnectToSandbox));
}

}  // namespace tollbox::gateway::e2b
