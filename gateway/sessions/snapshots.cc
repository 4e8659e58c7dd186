#include "gateway/overload/reply_memory.h"
#include "gateway/sessions/sessions.h"
#include "gateway/sessions/views.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

struct Reading {
  Task<Answer<std::string>> Next() {
    if (next == manifest.chunks_size()) co_return std::string();
    absl::StatusOr<std::string> content = co_await archives.Read(manifest.chunks(next++));
    if (!content.ok()) co_return std::unexpected(StoreUnavailable());
    co_return *std::move(content);
  }

  const Archives& archives;
  const Manifest manifest;
  int next = 0;
};

}  // namespace

Sessions::View Sessions::ListSnapshots(SessionAccess access) {
  Answer<SnapshotScope> scope = co_await ScopeOf(access);
  CO_RETURN_IF_REFUSED(scope);
  auto snapshots = co_await gateway::ListSnapshots(client_.services().iam, *std::move(scope));
  CO_RETURN_IF_REFUSED(snapshots);
  json::Array views;
  for (const Snapshot& snapshot : *snapshots) views.push_back(ViewOf(snapshot));
  co_return json::Object{{"snapshots", std::move(views)}};
}

Sessions::View Sessions::GetSnapshot(SessionAccess access, std::string id) {
  Answer<Snapshot> snapshot = co_await FindSnapshot(access, std::move(id));
  CO_RETURN_IF_REFUSED(snapshot);
  co_return ViewOf(*snapshot);
}

Sessions::View Sessions::DeleteSnapshot(SessionAccess access, std::string id) {
  Answer<Snapshot> snapshot = co_await FindSnapshot(access, std::move(id));
  CO_RETURN_IF_REFUSED(snapshot);
  session::v1::DeleteSnapshotRequest request;
  request.set_snapshot_id(snapshot->id());
  CO_RETURN_IF_REFUSED(
      co_await client_.services().iam.Ask<session::v1::DeleteSnapshotResponse>(request));
  co_return ViewOf(*snapshot);
}

Task<Answer<Sessions::Archive>> Sessions::OpenSnapshot(SessionAccess access, std::string id) {
  Answer<SnapshotScope> scope = co_await ScopeOf(access);
  CO_RETURN_IF_REFUSED(scope);
  Answer<Snapshot> snapshot =
      co_await gateway::FindSnapshot(client_.services().iam, *scope, std::move(id));
  CO_RETURN_IF_REFUSED(snapshot);
  // With no path, since it is a way to read every file.
  CO_RETURN_IF_REFUSED(co_await pipeline_.Permit(access.origin, scope->owner,
                                                 operations::SandboxReadFile(), json::Object()));
  CO_RETURN_IF_REFUSED(co_await ReplyMemoryOf(access.origin).ReserveTransfer(scope->owner));
  const auto reading = std::make_shared<Reading>(client_.archives(), snapshot->manifest());
  Answer<Pieces> pieces = co_await ReadAhead<std::string>(std::bind_front(&Reading::Next, reading));
  CO_RETURN_IF_REFUSED(pieces);
  co_return Archive{snapshot->bytes(), *std::move(pieces)};
}

Task<Answer<SnapshotScope>> Sessions::ScopeOf(const SessionAccess& access) {
  const std::string& key_id = access.caller.key_id();
  if (access.session.token.empty()) {
    if (!key_id.empty()) co_return SnapshotScope{.owner = access.caller};
    co_return Refuse(ProblemKind::kUnauthenticated, "api_key_required",
                     "Send the key that owns the snapshots, or the token of the session that they "
                     "were taken from.");
  }
  Answer<Session> session = co_await client_.Find(access.caller, {.token = access.session.token});
  CO_RETURN_IF_REFUSED(session);
  if (!key_id.empty() && key_id == session->owner().key_id())
    co_return SnapshotScope{.owner = access.caller};
  co_return SnapshotScope{session->owner(), session->id()};
}

Task<Answer<Snapshot>> Sessions::FindSnapshot(const SessionAccess& access, std::string id) {
  Answer<SnapshotScope> scope = co_await ScopeOf(access);
  CO_RETURN_IF_REFUSED(scope);
  co_return co_await gateway::FindSnapshot(client_.services().iam, *std::move(scope),
                                           std::move(id));
}

}  // namespace tollbox::gateway
