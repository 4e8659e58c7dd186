#include <absl/strings/escaping.h>

#include "gateway/grpc/door.h"
#include "gateway/grpc/services.h"
#include "gateway/sessions/views.h"
#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"

namespace tollbox::gateway {
namespace {

using namespace v1;
using json::Object;
using json::Value;

// Each Serve gives the view that answers a request, and each Fill puts a view in its response.

Sessions::View Serve(Sessions& sessions, SessionAccess access, const GetSessionRequest&) {
  return sessions.Get(std::move(access));
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const ListSessionsRequest&) {
  return sessions.List(std::move(access));
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const StopSessionRequest&) {
  return sessions.Stop(std::move(access));
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const PauseSessionRequest&) {
  return sessions.Pause(std::move(access));
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const ResumeSessionRequest&) {
  return sessions.Resume(std::move(access));
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const ListCommandsRequest&) {
  return sessions.ListCommands(std::move(access));
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const ClosePortRequest& request) {
  return sessions.ClosePort(std::move(access), request.port());
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const RemoveFileRequest& request) {
  return sessions.RemoveFile(std::move(access), request.path());
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const ListSnapshotsRequest&) {
  return sessions.ListSnapshots(std::move(access));
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const GetSnapshotRequest& request) {
  return sessions.GetSnapshot(std::move(access), request.snapshot_id());
}
Sessions::View Serve(Sessions& sessions, SessionAccess access,
                     const DeleteSnapshotRequest& request) {
  return sessions.DeleteSnapshot(std::move(access), request.snapshot_id());
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const WriteFileRequest& request) {
  return sessions.WriteFile(std::move(access), {.path = request.path(),
                                                .append = request.append(),
                                                .mode = request.mode(),
                                                .content = request.content()});
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const SendInputRequest& request) {
  return sessions.ControlCommand(
      std::move(access), request.command_id(), InputControl(),
      Object{{"base64", absl::Base64Escape(request.input())}, {"close", request.close()}});
}
Sessions::View Serve(Sessions& sessions, SessionAccess access, const SendSignalRequest& request) {
  return sessions.ControlCommand(std::move(access), request.command_id(), SignalControl(),
                                 Object{{"signal", request.signal()}});
}
Sessions::View Serve(Sessions& sessions, SessionAccess access,
                     const ResizeTerminalRequest& request) {
  return sessions.ControlCommand(std::move(access), request.command_id(), ResizeControl(),
                                 Object{{"cols", request.cols()}, {"rows", request.rows()}});
}

sandbox::v1::ReadCommandRequest ReadingOf(const auto& request) {
  sandbox::v1::ReadCommandRequest read;
  read.set_command_id(request.command_id());
  read.set_stdout_offset(request.stdout_offset());
  read.set_stderr_offset(request.stderr_offset());
  return read;
}

Sessions::View Serve(Sessions& sessions, SessionAccess access, const ReadCommandRequest& request) {
  sandbox::v1::ReadCommandRequest read = ReadingOf(request);
  *read.mutable_wait() = request.wait();
  read.set_kill(request.kill());
  return sessions.ReadCommand(std::move(access), std::move(read));
}

Task<Answer<WholeFile>> Serve(Sessions& sessions, SessionAccess access,
                              const ReadFileRequest& request) {
  sandbox::v1::ReadFileRequest read;
  read.set_path(request.path());
  read.set_offset(request.offset());
  read.set_length(request.length());
  return sessions.ReadFile(std::move(access), std::move(read), /*copies=*/2);
}

template <typename Response>
void Fill(Response& response, const Value& view) {
  const auto add_each = [](const Value& list, auto* texts) {
    for (const Value& item : operations::Items(list)) texts->Add(json::Write(item));
  };
  if constexpr (requires { response.session_json(); }) response.set_session_json(json::Write(view));
  if constexpr (requires { response.command_json(); }) response.set_command_json(json::Write(view));
  if constexpr (requires { response.snapshot_json(); })
    response.set_snapshot_json(json::Write(view));
  if constexpr (requires { response.sessions_json(); })
    add_each(view["sessions"], response.mutable_sessions_json());
  if constexpr (requires { response.commands_json(); })
    add_each(view["commands"], response.mutable_commands_json());
  if constexpr (requires { response.snapshots_json(); })
    add_each(view["snapshots"], response.mutable_snapshots_json());
  if constexpr (requires { response.size(); })
    response.set_size(view["bytes"].AsInteger().value_or(0));
  if constexpr (requires { response.resumed_json(); }) {
    if (!view["resumed"].IsNull()) response.set_resumed_json(json::Write(view["resumed"]));
  }
}

void Fill(ReadFileResponse& response, WholeFile file) {
  Fill(response, NoteResume(file.session, Object{{"bytes", file.read.entry().size()}}));
  response.set_content(std::move(*file.read.mutable_content()));
  if (file.read.entry().type() == sandbox::v1::ENTRY_TYPE_FOLDER) {
    response.set_listing_json(json::Write(ViewOf(file.path, file.read)));
  }
}

Task<Answer<SessionAccess>> AccessOf(const Pipeline& pipeline, const auto& request,
                                     rpc::Context& context) {
  SessionAccess access{.origin = OriginOf(context)};
  Answer<job::v1::Caller> caller = co_await pipeline.Identify(access.origin);
  CO_RETURN_IF_REFUSED(caller);
  access.caller = *std::move(caller);
  if constexpr (requires { request.session(); }) {
    access.session = {.id = request.session().id(), .token = request.session().token()};
  }
  co_return access;
}

}  // namespace

template <typename Request, typename Response>
Task<absl::StatusOr<Response>> SessionService::Handle(Request request, rpc::Context& context) {
  const Answer<SessionAccess> access = co_await AccessOf(pipeline_, request, context);
  if (!access) co_return ToStatus(access.error(), context);
  auto answer = co_await Serve(sessions_, *access, request);
  if (!answer) co_return ToStatus(answer.error(), context);
  Response response;
  Fill(response, *std::move(answer));
  CO_RETURN_IF_ERROR(KeepReply(response, context));
  co_return response;
}

Task<absl::Status> SessionService::FollowCommand(FollowCommandRequest request,
                                                 rpc::Writer<FollowCommandResponse> out,
                                                 rpc::Context& context) {
  const Answer<SessionAccess> access = co_await AccessOf(pipeline_, request, context);
  if (!access) co_return ToStatus(access.error(), context);
  const Answer<Sessions::Follower> follower =
      co_await sessions_.FollowCommand(*access, ReadingOf(request));
  if (!follower) co_return ToStatus(follower.error(), context);
  for (bool running = true; running && !context.cancelled.stop_requested();) {
    const Answer<Value> view = co_await (*follower)();
    if (!view) co_return ToStatus(view.error(), context);
    running = (*view)["running"] == true;
    if (running && (*view)["stdout"].Text().empty() && (*view)["stderr"].Text().empty()) continue;
    FollowCommandResponse response;
    Fill(response, *view);
    co_await out.Write(response);
  }
  co_return absl::OkStatus();
}

Task<absl::Status> SessionService::ReadSnapshot(ReadSnapshotRequest request,
                                                rpc::Writer<ReadSnapshotResponse> out,
                                                rpc::Context& context) {
  const Answer<SessionAccess> access = co_await AccessOf(pipeline_, request, context);
  if (!access) co_return ToStatus(access.error(), context);
  const Answer<Sessions::Archive> archive =
      co_await sessions_.OpenSnapshot(*access, request.snapshot_id());
  if (!archive) co_return ToStatus(archive.error(), context);
  for (ReadSnapshotResponse response;;) {
    Answer<std::string> piece = co_await archive->next();
    if (!piece) co_return ToStatus(piece.error(), context);
    response.set_content(*std::move(piece));
    if (response.content().empty() || !co_await out.Write(response)) co_return absl::OkStatus();
  }
}

void SessionService::AddTo(rpc::Server& server) {
  using Self = SessionService;
  server.Handle(*this, &Self::FollowCommand, &Self::ReadSnapshot,
                &Self::Handle<GetSessionRequest, GetSessionResponse>,
                &Self::Handle<ListSessionsRequest, ListSessionsResponse>,
                &Self::Handle<StopSessionRequest, StopSessionResponse>,
                &Self::Handle<PauseSessionRequest, PauseSessionResponse>,
                &Self::Handle<ResumeSessionRequest, ResumeSessionResponse>,
                &Self::Handle<ListCommandsRequest, ListCommandsResponse>,
                &Self::Handle<ReadCommandRequest, ReadCommandResponse>,
                &Self::Handle<SendInputRequest, SendInputResponse>,
                &Self::Handle<SendSignalRequest, SendSignalResponse>,
                &Self::Handle<ResizeTerminalRequest, ResizeTerminalResponse>,
                &Self::Handle<WriteFileRequest, WriteFileResponse>,
                &Self::Handle<ReadFileRequest, ReadFileResponse>,
                &Self::Handle<RemoveFileRequest, RemoveFileResponse>,
                &Self::Handle<ClosePortRequest, ClosePortResponse>,
                &Self::Handle<ListSnapshotsRequest, ListSnapshotsResponse>,
                &Self::Handle<GetSnapshotRequest, GetSnapshotResponse>,
                &Self::Handle<DeleteSnapshotRequest, DeleteSnapshotResponse>);
}

}  // namespace tollbox::gateway
