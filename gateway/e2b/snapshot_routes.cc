#include "common/rpc/time.h"
#include "gateway/e2b/refusals.h"
#include "gateway/e2b/routes.h"
#include "gateway/e2b/start.h"
#include "libs/json/json.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::e2b {
namespace {

constexpr int64_t kMostForks = 20;

json::Value SnapshotInfo(std::string_view id, std::string_view name) {
  return json::Object{{"snapshotID", id},
                      {"names", name.empty() ? json::Array() : json::Array{name}}};
}

// Gives its id.
Task<Answer<std::string>> TakeSnapshot(const Sandbox& sandbox, json::Value name) {
  CO_RETURN_IF_REFUSED(sandbox.CheckRunning());
  Request job = sandbox.JobRequest(operations::SandboxSnapshot(), {{"name", std::move(name)}});
  Answer<Reply> reply = co_await sandbox.Run(std::move(job));
  CO_RETURN_IF_REFUSED(reply);
  co_return std::string(json::Parse(reply->result).value_or(nullptr)["snapshotId"].Text());
}

Responding CreateSnapshot(ApiRequest request) {
  if (request.body["memory"] == true)
    co_return NotOffered("snapshots of memory", "A snapshot holds a sandbox's files.");
  Answer<Sandbox> sandbox = co_await NamedSandbox(request);
  CO_RETURN_IF_REFUSED(sandbox);
  Answer<std::string> id = co_await TakeSnapshot(*sandbox, request.body["name"]);
  CO_RETURN_IF_REFUSED(id);
  co_return Created(SnapshotInfo(*id, request.body["name"].Text()));
}

Responding ListOwnSnapshots(ApiRequest request) {
  Query query = ParseQuery(request.received.query);
  auto snapshots =
      co_await ListSnapshots(request.backend.client.services().iam, {.owner = request.caller});
  CO_RETURN_IF_REFUSED(snapshots);
  const auto passes = [&](const char* filter, const std::string& value) {
    return query[filter].empty() || query[filter] == value;
  };
  std::vector<Listed> found;
  for (const Snapshot& snapshot : *snapshots) {
    if (!passes("sandboxID", snapshot.session_id()) || !passes("name", snapshot.name())) continue;
    found.push_back({TimeOf(snapshot.create_time()), snapshot.id(),
                     SnapshotInfo(snapshot.id(), snapshot.name())});
  }
  co_return PageOf(std::move(found), std::move(query));
}

Responding DeleteOwnSnapshot(ApiRequest request) {
  const SessionAccess access = {.origin = request.received.origin, .caller = request.caller};
  CO_RETURN_IF_REFUSED(
      co_await request.backend.sessions.DeleteSnapshot(access, request.received.parameter));
  co_return NoContent();
}

// A snapshot that lasts only until the forks have started from it.
Responding ForkSandbox(ApiRequest request) {
  const int64_t count =
      request.body["count"].IsNull() ? 1 : request.body["count"].AsInteger().value_or(0);
  if (count < 1 || count > kMostForks) co_return Invalid("count must be from 1 to 20.");
  Answer<absl::Duration> timeout = ReadTimeout(request.body);
  CO_RETURN_IF_REFUSED(timeout);
  Answer<Sandbox> sandbox = co_await NamedSandbox(request);
  CO_RETURN_IF_REFUSED(sandbox);
  Answer<std::string> snapshot_id = co_await TakeSnapshot(*sandbox, nullptr);
  CO_RETURN_IF_REFUSED(snapshot_id);

  StartPlan plan = PlanFork(sandbox->session(), *snapshot_id);
  *plan.sdk.mutable_timeout() = rpc::ToProto(*timeout);
  json::Array forks;
  while (std::ssize(forks) < count && !request.received.origin.hung_up.IsSet()) {
    Answer<json::Value> fork = co_await Start(request, plan);
    if (fork) {
      forks.emplace_back(json::Object{{"sandbox", *std::move(fork)}});
    } else {
      const json::Object error = {{"code", fork.error().status()},
                                  {"message", fork.error().detail()}};
      forks.emplace_back(json::Object{{"error", error}});
    }
  }
  // If this fails, it expires.
  std::ignore = co_await sandbox->sessions().DeleteSnapshot(sandbox->access(), *snapshot_id);
  co_return Created(std::move(forks));
}

bool IsFromSdk(const Headers& headers) { return FindHeader(headers, "publisher") == "e2b"; }

}  // namespace

void AddSnapshotRoutes(http::Router& router, const Backend& backend) {
  http::Route listing = ApiRoute(backend, "GET", "/snapshots", ListOwnSnapshots);
  listing.applies = IsFromSdk;
  router.Add(std::move(listing));
  router.Add(ApiRoute(backend, "POST", "/sandboxes/{id}/snapshots", CreateSnapshot));
  router.Add(ApiRoute(backend, "DELETE", "/templates/{id}", DeleteOwnSnapshot));
  router.Add(ApiRoute(backend, "POST", "/sandboxes/{id}/fork", ForkSandbox));
}

}  // namespace tollbox::gateway::e2b
