#include "gateway/grpc/door.h"
#include "gateway/grpc/services.h"
#include "gateway/sessions/views.h"
#include "libs/json/json.h"

namespace tollbox::gateway {
namespace {

Task<Answer<v1::GetSessionResponse>> Serve(Sessions& sessions, SessionAccess access,
                                           const v1::GetSessionRequest&) {
  Answer<Session> session = co_await sessions.Get(std::move(access));
  CO_RETURN_IF_REFUSED(session);
  v1::GetSessionResponse response;
  response.set_session_json(json::Write(ViewOf(*session)));
  co_return response;
}

Task<Answer<v1::ListSessionsResponse>> Serve(Sessions& sessions, SessionAccess access,
                                             const v1::ListSessionsRequest&) {
  Answer<std::vector<Session>> listed = co_await sessions.List(access.caller);
  CO_RETURN_IF_REFUSED(listed);
  v1::ListSessionsResponse response;
  for (const Session& session : *listed) response.add_sessions_json(json::Write(ViewOf(session)));
  co_return response;
}

Task<Answer<v1::StopSessionResponse>> Serve(Sessions& sessions, SessionAccess access,
                                            const v1::StopSessionRequest&) {
  Answer<Session> session = co_await sessions.Stop(std::move(access));
  CO_RETURN_IF_REFUSED(session);
  v1::StopSessionResponse response;
  response.set_session_json(json::Write(ViewOf(*session)));
  co_return response;
}

Task<Answer<v1::ReadCommandResponse>> Serve(Sessions& sessions, SessionAccess access,
                                            const v1::ReadCommandRequest& request) {
  sandbox::v1::ReadCommandRequest read;
  read.set_command_id(request.command_id());
  read.set_stdout_offset(request.stdout_offset());
  read.set_stderr_offset(request.stderr_offset());
  *read.mutable_wait() = request.wait();
  read.set_kill(request.kill());
  auto command = co_await sessions.ReadCommand(std::move(access), std::move(read));
  CO_RETURN_IF_REFUSED(command);
  v1::ReadCommandResponse response;
  response.set_command_json(json::Write(ViewOf(request.command_id(), *command)));
  co_return response;
}

Task<Answer<v1::WriteFileResponse>> Serve(Sessions& sessions, SessionAccess access,
                                          const v1::WriteFileRequest& request) {
  Upload upload{.path = request.path(), .append = request.append(), .content = request.content()};
  Answer<int64_t> size = co_await sessions.WriteFile(std::move(access), std::move(upload));
  CO_RETURN_IF_REFUSED(size);
  v1::WriteFileResponse response;
  response.set_size(*size);
  co_return response;
}

Task<Answer<v1::ReadFileResponse>> Serve(Sessions& sessions, SessionAccess access,
                                         const v1::ReadFileRequest& request) {
  sandbox::v1::ReadFileRequest read;
  read.set_path(request.path());
  read.set_offset(request.offset());
  read.set_length(request.length());
  auto found = co_await sessions.ReadFile(std::move(access), std::move(read), /*copies=*/2);
  CO_RETURN_IF_REFUSED(found);
  v1::ReadFileResponse response;
  response.set_content(std::move(*found->mutable_content()));
  response.set_size(found->entry().size());
  if (found->entry().type() == sandbox::v1::ENTRY_TYPE_FOLDER) {
    response.set_listing_json(json::Write(ViewOf(request.path(), *found)));
  }
  co_return response;
}

}  // namespace

template <typename Request, typename Response>
Task<absl::StatusOr<Response>> SessionService::Handle(Request request, rpc::Context& context) {
  SessionAccess access{.origin = OriginOf(context)};
  const Answer<job::v1::Caller> caller = co_await pipeline_.Identify(access.origin);
  if (!caller) co_return ToStatus(caller.error(), context);
  access.caller = *caller;
  if constexpr (requires { request.session(); }) {
    access.session = {.id = request.session().id(), .token = request.session().token()};
  }
  Answer<Response> response = co_await Serve(sessions_, access, request);
  if (!response) co_return ToStatus(response.error(), context);
  CO_RETURN_IF_ERROR(KeepReply(*response, context));
  co_return *std::move(response);
}

void SessionService::AddTo(rpc::Server& server) {
  server.Handle(*this, &SessionService::Handle<v1::GetSessionRequest, v1::GetSessionResponse>,
                &SessionService::Handle<v1::ListSessionsRequest, v1::ListSessionsResponse>,
                &SessionService::Handle<v1::StopSessionRequest, v1::StopSessionResponse>,
                &SessionService::Handle<v1::ReadCommandRequest, v1::ReadCommandResponse>,
                &SessionService::Handle<v1::WriteFileRequest, v1::WriteFileResponse>,
                &SessionService::Handle<v1::ReadFileRequest, v1::ReadFileResponse>);
}

}  // namespace tollbox::gateway
