#include "gateway/sessions/files.h"

#include "gateway/overload/reply_memory.h"
#include "gateway/sessions/sessions.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;

// For the executor to give or take one piece.
constexpr absl::Duration kPieceTimeout = absl::Minutes(1);
constexpr size_t kUploadPieceBytes = 256 << 10;

Answer<std::string> ReadPath(std::string_view path) {
  absl::StatusOr<std::string> relative = operations::WorkspacePath(path);
  if (!relative.ok())
    return Refuse(ProblemKind::kInvalid, "invalid_request", relative.status().message());
  return *std::move(relative);
}

template <typename Response>
Task<rpc::Stream> OpenTransfer(const SessionClient& client, const Session& session,
                               const google::protobuf::Message& first) {
  const Service executor = client.services().executor.At(session.executor());
  co_return co_await executor.client().Open<Response>(first, kPieceTimeout);
}

}  // namespace

Task<Answer<std::shared_ptr<Download>>> Download::Start(const SessionClient& client,
                                                        Session session, ReadFileRequest request) {
  request.set_session_id(session.id());
  rpc::Stream stream = co_await OpenTransfer<ReadFileResponse>(client, session, request);
  stream.EndWrites();
  auto download =
      std::make_shared<Download>(client, std::move(session), std::move(request), std::move(stream));
  CO_RETURN_IF_REFUSED(co_await download->Receive(download->found_));
  co_return download;
}

int64_t Download::bytes() const {
  const int64_t rest = std::max<int64_t>(found_.entry().size() - request_.offset(), 0);
  return request_.length() == 0 ? rest : std::min(rest, request_.length());
}

Task<Answer<std::string>> Download::Next() {
  if (!found_.content().empty()) co_return std::exchange(*found_.mutable_content(), {});
  // An empty piece comes only where the file has ended, and the status follows it.
  for (ReadFileResponse piece;;) {
    Answer<bool> received = co_await Receive(piece);
    CO_RETURN_IF_REFUSED(received);
    if (!*received || !piece.content().empty()) co_return std::move(*piece.mutable_content());
  }
}

Task<Answer<bool>> Download::Receive(ReadFileResponse& message) {
  if (co_await stream_.Read(message)) co_return true;
  const absl::Status status = co_await stream_.Finish();
  if (status.ok()) co_return false;
  co_return std::unexpected(co_await client_.Explain(session_, request_, status));
}

Task<Answer<std::shared_ptr<Download>>> Sessions::OpenFile(SessionAccess access,
                                                           ReadFileRequest request) {
  const Answer<std::string> path = ReadPath(request.path());
  CO_RETURN_IF_REFUSED(path);
  request.set_path(*path);
  json::Value arguments = json::Object{{"path", *path}};
  Answer<Session> session = co_await Enter(access, operations::SandboxReadFile(), arguments);
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(
      co_await ReplyMemoryOf(access.origin).ReserveTransfer(ActingCaller(access.caller, *session)));
  co_return co_await Download::Start(client_, *std::move(session), std::move(request));
}

Task<Answer<ReadFileResponse>> Sessions::ReadFile(SessionAccess access, ReadFileRequest request,
                                                  int64_t copies) {
  auto opened = co_await OpenFile(access, std::move(request));
  CO_RETURN_IF_REFUSED(opened);
  Download& download = **opened;
  CO_RETURN_IF_REFUSED(co_await ReplyMemoryOf(access.origin)
                           .ReserveWhole(ActingCaller(access.caller, download.session()),
                                         copies * download.bytes()));
  ReadFileResponse whole = download.found();
  whole.clear_content();
  whole.mutable_content()->reserve(download.bytes());
  for (;;) {
    Answer<std::string> piece = co_await download.Next();
    CO_RETURN_IF_REFUSED(piece);
    if (piece->empty()) co_return whole;
    *whole.mutable_content() += *piece;
  }
}

Task<Answer<int64_t>> Sessions::WriteFile(SessionAccess access, Upload upload) {
  const Answer<std::string> path = ReadPath(upload.path);
  CO_RETURN_IF_REFUSED(path);
  if (path->empty())
    co_return Refuse(ProblemKind::kInvalid, "invalid_request", "path must name a file.");
  json::Value arguments =
      json::Object{{"path", *path}, {"bytes", upload.rest ? upload.bytes : upload.content.size()}};
  Answer<Session> session = co_await Enter(access, operations::SandboxWriteFile(), arguments);
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(
      co_await ReplyMemoryOf(access.origin).ReserveTransfer(ActingCaller(access.caller, *session)));

  WriteFileRequest request;
  request.set_session_id(session->id());
  request.mutable_file()->set_path(*path);
  request.set_append(upload.append);
  std::optional<rpc::Stream> stream;
  for (std::string_view unsent = upload.content;; request.Clear()) {
    request.mutable_file()->set_content(unsent.substr(0, kUploadPieceBytes));
    unsent.remove_prefix(request.file().content().size());
    if (unsent.empty() && upload.rest) {
      Answer<std::string> piece = co_await upload.rest();
      CO_RETURN_IF_REFUSED(piece);
      unsent = upload.content = *std::move(piece);
    }
    request.set_more(!unsent.empty());
    if (!stream) {
      stream = co_await OpenTransfer<WriteFileResponse>(client_, *session, request);
    } else if (!co_await stream->Write(request)) {
      break;
    }
    if (!request.more()) break;
  }
  stream->EndWrites();
  WriteFileResponse written;
  co_await stream->Read(written);
  const absl::Status status = co_await stream->Finish();
  if (!status.ok()) co_return std::unexpected(co_await client_.Explain(*session, request, status));
  co_return written.size();
}

}  // namespace tollbox::gateway
