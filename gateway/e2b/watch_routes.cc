#include <absl/strings/str_replace.h>

#include "common/rpc/time.h"
#include "gateway/e2b/connect.h"
#include "gateway/e2b/exchange.h"
#include "gateway/e2b/refusals.h"
#include "gateway/e2b/routes.h"

namespace tollbox::gateway::e2b {
namespace {

using json::Object;
using json::Value;

// How soon a stream notices a hang-up, or our own stop.
constexpr absl::Duration kWatchWait = absl::Seconds(2);

// Gives the watch's id.
Task<Answer<std::string>> BeginWatch(const Sandbox& sandbox, const Value& message) {
  if (message["includeEntry"] == true)
    co_return NotOffered("entries in a watch's events", "Ask for the file's info.");
  co_return co_await sandbox.sessions().StartWatch(
      sandbox.access(), AbsolutePath(message["path"].Text()), message["recursive"] == true);
}

Task<Answer<json::Array>> ReadEvents(Sandbox& sandbox, std::string_view id, absl::Duration wait) {
  sandbox::v1::ReadWatchRequest request;
  request.set_watch_id(id);
  *request.mutable_wait() = rpc::ToProto(wait);
  auto read = co_await sandbox.Ask<sandbox::v1::ReadWatchResponse>(request);
  CO_RETURN_IF_REFUSED(read);
  json::Array events;
  for (const sandbox::v1::FileChange& change : read->changes()) {
    const std::string type =
        absl::StrReplaceAll(ChangeType_Name(change.type()), {{"CHANGE", "EVENT"}});
    events.emplace_back(Object{{"name", change.path()}, {"type", type}});
  }
  co_return events;
}

Replying RemoveWatcher(Sandbox sandbox, Value message) {
  sandbox::v1::StopWatchRequest request;
  request.set_watch_id(message["watcherId"].Text());
  CO_RETURN_IF_REFUSED(co_await sandbox.Ask<sandbox::v1::StopWatchResponse>(request));
  co_return Object();
}

class WatchStream final : public LiveStream {
 public:
  WatchStream(Sandbox sandbox, std::string id)
      : LiveStream(sandbox.origin(), Object{{"start", Object()}}, Object{{"keepalive", Object()}}),
        sandbox_(std::move(sandbox)),
        id_(std::move(id)) {}
  ~WatchStream() override {
    const Backend& backend = sandbox_.backend();
    backend.scope.Spawn(Stop(backend.client, sandbox_.session(), id_));
  }

 private:
  // It wakes no session, since a pause has ended the watch already.
  static Task<> Stop(const SessionClient& client, Session session, std::string id) {
    sandbox::v1::StopWatchRequest request;
    request.set_watch_id(std::move(id));
    if (HasSandbox(session))
      std::ignore = co_await client.Ask<sandbox::v1::StopWatchResponse>(session, request);
  }

  Task<Answer<std::string>> NextMessages() override {
    if (!sandbox_.sessions().is_following())
      co_return Refuse(ProblemKind::kUnavailable, "unavailable", "This gateway is stopping.");
    Answer<json::Array> events = co_await ReadEvents(sandbox_, id_, kWatchWait);
    CO_RETURN_IF_REFUSED(events);
    std::string messages;
    for (const Value& event : *events) messages += EncodeMessage(Object{{"filesystem", event}});
    co_return messages;
  }

  Sandbox sandbox_;
  const std::string id_;
};

Responding WatchDirectory(Sandbox sandbox, Value message) {
  Answer<std::string> id = co_await BeginWatch(sandbox, message);
  CO_RETURN_IF_REFUSED(id);
  co_return LiveStream::Respond(std::make_shared<WatchStream>(std::move(sandbox), *std::move(id)));
}

Replying CreateWatcher(Sandbox sandbox, Value message) {
  Answer<std::string> id = co_await BeginWatch(sandbox, message);
  CO_RETURN_IF_REFUSED(id);
  co_return Object{{"watcherId", *std::move(id)}};
}

Replying GetWatcherEvents(Sandbox sandbox, Value message) {
  // A change that the client has just made may still be on its way.
  Answer<json::Array> events =
      co_await ReadEvents(sandbox, message["watcherId"].Text(), absl::Milliseconds(50));
  CO_RETURN_IF_REFUSED(events);
  co_return Object{{"events", *std::move(events)}};
}

}  // namespace

void AddWatchRoutes(http::Router& router, const Backend& backend) {
  router.Add(StreamRoute(backend, "/filesystem.Filesystem/WatchDir", WatchDirectory));
  router.Add(CallRoute(backend, "/filesystem.Filesystem/CreateWatcher", CreateWatcher));
  router.Add(CallRoute(backend, "/filesystem.Filesystem/GetWatcherEvents", GetWatcherEvents));
  router.Add(CallRoute(backend, "/filesystem.Filesystem/RemoveWatcher", RemoveWatcher));
}

}  // namespace tollbox::gateway::e2b
