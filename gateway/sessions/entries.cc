// The calls on a session's files and folders that move no content through the gateway.

#include "gateway/sessions/entries.h"

#include "gateway/sessions/sessions.h"
#include "gateway/sessions/views.h"
#include "libs/crypto/crypto.h"
#include "operations/sandbox/workspace.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;
using operations::SandboxReadFile;
using operations::SandboxWriteFile;

// A large folder takes a while.
constexpr absl::Duration kEditTimeout = absl::Minutes(1);

Task<Answer<Entry>> StatEntry(const SessionClient& client, Session& session, std::string path) {
  StatFileRequest request;
  request.set_path(std::move(path));
  auto found =
      co_await client.Use(session, [&] { return client.Ask<StatFileResponse>(session, request); });
  CO_RETURN_IF_REFUSED(found);
  co_return found->entry();
}

template <typename Response>
Task<Answer<Response>> Edit(const SessionClient& client, Session& session, auto request) {
  Answer<std::string> reservation = co_await AnnounceChange(client, session);
  CO_RETURN_IF_REFUSED(reservation);
  request.set_reservation_id(*reservation);
  co_return co_await client.Ask<Response>(session, std::move(request), kEditTimeout);
}

}  // namespace

Answer<std::string> PathToChange(std::string_view written) {
  Answer<std::string> path = AsArgument(operations::SandboxPath(written));
  if (!path || !path->empty()) return path;
  return Refuse(ProblemKind::kInvalid, "invalid_request", "path must name a file.");
}

Task<Answer<std::string>> AnnounceChange(const SessionClient& client, Session& session) {
  ReserveSessionRequest request;
  request.set_reservation_id(crypto::RandomUuid());
  request.set_transfer(true);
  CO_RETURN_IF_REFUSED(
      co_await client.Use(session, [&] { return client.Reserve(session, request); }));
  co_return request.reservation_id();
}

Task<Answer<Entry>> Sessions::StatFile(SessionAccess access, std::string written) {
  Answer<std::string> path = AsArgument(operations::SandboxPath(written));
  CO_RETURN_IF_REFUSED(path);
  Answer<Session> session =
      co_await Enter(access, SandboxReadFile(), json::Object{{"path", *path}});
  CO_RETURN_IF_REFUSED(session);
  co_return co_await StatEntry(client_, *session, *path);
}

Task<Answer<Entry>> Sessions::MakeFolder(SessionAccess access, std::string written) {
  Answer<std::string> path = AsArgument(operations::SandboxPath(written));
  CO_RETURN_IF_REFUSED(path);
  Answer<Session> session =
      co_await Enter(access, SandboxWriteFile(), json::Object{{"path", *path}, {"bytes", 0}});
  CO_RETURN_IF_REFUSED(session);
  MakeFolderRequest request;
  request.set_path(*path);
  auto made = co_await Edit<MakeFolderResponse>(client_, *session, request);
  CO_RETURN_IF_REFUSED(made);
  if (made->has_entry()) co_return made->entry();
  co_return Refuse(ProblemKind::kConflict, "already_exists", "That folder exists already.");
}

// A rule on paths cannot see what a folder holds, so these three ask about that with no path.

Sessions::View Sessions::RemoveFile(SessionAccess access, std::string written) {
  Answer<std::string> path = PathToChange(written);
  CO_RETURN_IF_REFUSED(path);
  Answer<Session> session =
      co_await Enter(access, SandboxWriteFile(), json::Object{{"path", *path}, {"bytes", 0}});
  CO_RETURN_IF_REFUSED(session);
  Answer<Entry> entry = co_await StatEntry(client_, *session, *path);
  CO_RETURN_IF_REFUSED(entry);
  if (entry->type() == ENTRY_TYPE_FOLDER) {
    CO_RETURN_IF_REFUSED(
        co_await Permit(access, *session, SandboxWriteFile(), json::Object{{"bytes", 0}}));
  }
  RemoveFileRequest request;
  request.set_path(*path);
  CO_RETURN_IF_REFUSED(co_await Edit<RemoveFileResponse>(client_, *session, request));
  co_return NoteResume(*session, json::Object{{"path", *path}});
}

// It counts as a read, a removal and a write, since it could otherwise undo a rule on any of them.
Task<Answer<Entry>> Sessions::MoveFile(SessionAccess access, std::string written,
                                       std::string written_destination) {
  Answer<std::string> path = PathToChange(written), destination = PathToChange(written_destination);
  CO_RETURN_IF_REFUSED(path);
  CO_RETURN_IF_REFUSED(destination);
  Answer<Session> session =
      co_await Enter(access, SandboxReadFile(), json::Object{{"path", *path}});
  CO_RETURN_IF_REFUSED(session);
  Answer<Entry> entry = co_await StatEntry(client_, *session, *path);
  CO_RETURN_IF_REFUSED(entry);
  std::vector<json::Object> writes = {{{"path", *path}, {"bytes", 0}},
                                      {{"path", *destination}, {"bytes", entry->size()}}};
  // A link under another name is a way to whatever it leads to.
  if (entry->type() != ENTRY_TYPE_FILE) {
    CO_RETURN_IF_REFUSED(co_await Permit(access, *session, SandboxReadFile(), json::Object()));
    writes.push_back(json::Object{{"bytes", 0}});
  }
  for (const json::Object& write : writes)
    CO_RETURN_IF_REFUSED(co_await Permit(access, *session, SandboxWriteFile(), write));
  MoveFileRequest request;
  request.set_path(*path);
  request.set_destination(*destination);
  auto moved = co_await Edit<MoveFileResponse>(client_, *session, request);
  CO_RETURN_IF_REFUSED(moved);
  co_return moved->entry();
}

Task<Answer<std::string>> Sessions::StartWatch(SessionAccess access, std::string written,
                                               bool recursive) {
  Answer<std::string> path = AsArgument(operations::SandboxPath(written));
  CO_RETURN_IF_REFUSED(path);
  Answer<Session> session =
      co_await Enter(access, SandboxReadFile(), json::Object{{"path", *path}});
  CO_RETURN_IF_REFUSED(session);
  if (recursive)
    CO_RETURN_IF_REFUSED(co_await Permit(access, *session, SandboxReadFile(), json::Object()));
  StartWatchRequest request;
  request.set_path(*path);
  request.set_recursive(recursive);
  auto started = co_await client_.Use(
      *session, [&] { return client_.Ask<StartWatchResponse>(*session, request); });
  CO_RETURN_IF_REFUSED(started);
  co_return started->watch_id();
}

}  // namespace tollbox::gateway
