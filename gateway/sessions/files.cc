#include "gateway/sessions/files.h"

#include "gateway/overload/reply_memory.h"
#include "gateway/sessions/entries.h"
#include "gateway/sessions/sessions.h"
#include "gateway/sessions/views.h"
#include "operations/sandbox/workspace.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;

// For the executor to give or take one piece.
constexpr absl::Duration kPieceTimeout = absl::Minutes(1);
constexpr size_t kUploadPieceBytes = 256 << 10;
// What one gRPC message may hold of a file.
constexpr int64_t kMaxWholeBytes = 32 << 20;

template <typename Response>
Task<rpc::Stream> OpenTransfer(const SessionClient& client, const Session& session,
                               const google::protobuf::Message& first) {
  const Service executor = client.ExecutorOf(session);
  co_return co_await executor.client().Open<Response>(first, kPieceTimeout);
}

// `request` is the first message, less its content. Gives the whole file's size.
Task<Answer<int64_t>> SendUpload(const SessionClient& client, Session& session,
                                 WriteFileRequest request, Upload upload) {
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
      stream = co_await OpenTransfer<WriteFileResponse>(client, session, request);
    } else if (!co_await stream->Write(request)) {
      break;
    }
    if (!request.more()) break;
  }
  stream->EndWrites();
  WriteFileResponse written;
  co_await stream->Read(written);
  const absl::Status status = co_await stream->Finish();
  if (absl::IsOutOfRange(status)) {
    Problem full = MakeProblem(ProblemKind::kInvalid, "invalid_request", status.message());
    full.set_fields_json(R"({"diskFull":true})");
    co_return std::unexpected(std::move(full));
  }
  if (!status.ok()) co_return std::unexpected(co_await client.Explain(session, request, status));
  co_return written.size();
}

}  // namespace

Task<Answer<std::shared_ptr<Download>>> Download::Start(const SessionClient& client,
                                                        Session& session, ReadFileRequest request) {
  *request.mutable_sandbox() = NameOf(session);
  rpc::Stream stream = co_await OpenTransfer<ReadFileResponse>(client, session, request);
  stream.EndWrites();
  auto download =
      std::make_shared<Download>(client, session, std::move(request), std::move(stream));
  Answer<bool> received = co_await download->Receive(download->found_);
  session = download->session_;
  CO_RETURN_IF_REFUSED(received);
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
  Answer<std::string> path = AsArgument(operations::SandboxPath(request.path()));
  CO_RETURN_IF_REFUSED(path);
  request.set_path(*path);
  Answer<Session> session =
      co_await Enter(access, operations::SandboxReadFile(), json::Object{{"path", *path}});
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(
      co_await ReplyMemoryOf(access.origin).ReserveTransfer(ActingCaller(access.caller, *session)));
  co_return co_await client_.Use(*session,
                                 [&] { return Download::Start(client_, *session, request); });
}

Task<Answer<WholeFile>> Sessions::ReadFile(SessionAccess access, ReadFileRequest request,
                                           int64_t copies) {
  auto opened = co_await OpenFile(access, std::move(request));
  CO_RETURN_IF_REFUSED(opened);
  Download& download = **opened;
  if (download.bytes() > kMaxWholeBytes) {
    co_return Refuse(
        ProblemKind::kTooLarge, "too_large",
        "A reply holds at most 32 MiB of a file. Read it in parts, with offset and length.");
  }
  CO_RETURN_IF_REFUSED(co_await ReplyMemoryOf(access.origin)
                           .ReserveWhole(ActingCaller(access.caller, download.session()),
                                         copies * download.bytes()));
  WholeFile whole{download.found(), download.path(), download.session()};
  std::string& content = *whole.read.mutable_content();
  content.clear();
  content.reserve(download.bytes());
  for (;;) {
    Answer<std::string> piece = co_await download.Next();
    CO_RETURN_IF_REFUSED(piece);
    if (piece->empty()) co_return whole;
    content += *piece;
  }
}

Sessions::View Sessions::WriteFile(SessionAccess access, Upload upload) {
  Answer<std::string> path = PathToChange(upload.path);
  CO_RETURN_IF_REFUSED(path);
  WriteFileRequest request;
  request.mutable_file()->set_path(*path);
  request.set_append(upload.append);
  if (!upload.mode.empty()) {
    Answer<uint32_t> mode = AsArgument(operations::ReadMode("mode", upload.mode));
    CO_RETURN_IF_REFUSED(mode);
    request.mutable_file()->set_mode(*mode);
  }
  Answer<Session> session = co_await FindOpen(access);
  CO_RETURN_IF_REFUSED(session);
  const int64_t disk_bytes = session->terms().limits().disk_bytes();
  const int64_t bytes =
      upload.rest ? upload.bytes.value_or(disk_bytes) : std::ssize(upload.content);
  if (bytes > disk_bytes) {
    co_return Refuse(ProblemKind::kTooLarge, "too_large",
                     absl::StrCat("This session holds ", disk_bytes >> 20,
                                  " MiB of files. Start one with a larger size."));
  }
  CO_RETURN_IF_REFUSED(co_await Permit(access, *session, operations::SandboxWriteFile(),
                                       json::Object{{"path", *path}, {"bytes", bytes}}));
  CO_RETURN_IF_REFUSED(
      co_await ReplyMemoryOf(access.origin).ReserveTransfer(ActingCaller(access.caller, *session)));

  Answer<std::string> reservation = co_await AnnounceChange(client_, *session);
  CO_RETURN_IF_REFUSED(reservation);
  *request.mutable_sandbox() = NameOf(*session);
  request.set_reservation_id(*reservation);
  Answer<int64_t> size =
      co_await SendUpload(client_, *session, std::move(request), std::move(upload));
  if (!size) co_await client_.Release(*session, *reservation);
  CO_RETURN_IF_REFUSED(size);
  co_return NoteResume(*session, json::Object{{"path", *path}, {"bytes", *size}});
}

}  // namespace tollbox::gateway
