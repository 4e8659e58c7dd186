#include "executor-svc/sessions/transfers.h"

#include <algorithm>

#include "executor-svc/engine/files.h"

namespace tollbox::executor::transfers {
namespace {

using namespace sandbox::v1;
using enum Session::Purpose;

// A pause may cut the upload off, and must wait only for the commit.
Task<absl::StatusOr<int64_t>> Receive(const SessionTable& sessions, const workspace::Upload& upload,
                                      const WriteFileRequest& first,
                                      const rpc::Reader<WriteFileRequest>& rest) {
  WriteFileRequest piece = first;
  for (int64_t offset = 0;;) {
    {
      CO_ASSIGN_OR_RETURN(const auto session, sessions.Find(first.sandbox()));
      Guest& guest = *session->guest();
      CO_RETURN_IF_ERROR(session->Reserve(first.reservation_id(), kTransfer));
      CO_RETURN_IF_ERROR(co_await upload.Write(guest, offset, piece.file().content()));
      if (!piece.more()) {
        CO_RETURN_IF_ERROR(session->Reserve(first.reservation_id(), kEdit));
        co_return co_await upload.Commit(guest, first.append(), workspace::ModeOf(first.file()));
      }
    }
    offset += std::ssize(piece.file().content());
    if (!co_await rest.Read(piece)) co_return absl::CancelledError("the upload was cut off");
  }
}

// Makes the change under the request's reservation.
template <typename Result, typename Request>
Task<Result> Edit(Session& session, const Request& request, Task<Result> change) {
  CO_RETURN_IF_ERROR(session.Reserve(request.reservation_id(), kEdit));
  Result result = co_await std::move(change);
  session.Release(request.reservation_id()).IgnoreError();
  co_return result;
}

}  // namespace

Task<absl::StatusOr<int64_t>> Write(const SessionTable& sessions, const WriteFileRequest& first,
                                    const rpc::Reader<WriteFileRequest>& rest) {
  CO_RETURN_IF_ERROR(sessions.Find(first.sandbox()).status());
  const workspace::Upload upload(first.file().path());
  const absl::StatusOr<int64_t> size = co_await Receive(sessions, upload, first, rest);
  // A pause and a resume may have come between two pieces.
  if (const auto session = sessions.FindAtAnyEpoch(first.sandbox().session_id()); session.ok()) {
    if (!size.ok()) co_await upload.Discard(*(*session)->guest());
    (*session)->Release(first.reservation_id()).IgnoreError();
  }
  co_return size;
}

Task<absl::Status> Read(const SessionTable& sessions, const ReadFileRequest& request,
                        const rpc::Writer<ReadFileResponse>& out) {
  if (request.offset() < 0 || request.length() < 0) {
    co_return absl::InvalidArgumentError("offset and length must be 0 or more.");
  }
  ReadFileResponse response;
  {
    CO_ASSIGN_OR_RETURN(const auto session, sessions.Find(request.sandbox()));
    CO_RETURN_IF_ERROR(session->CheckNotPausing());
    CO_ASSIGN_OR_RETURN(
        response, co_await workspace::List(*session->guest(), request.path(), request.after()));
  }
  int64_t left = response.entry().size() - request.offset();
  if (request.length() > 0) left = std::min(left, request.length());
  for (int64_t offset = request.offset();; response.Clear()) {
    const int64_t wanted = std::clamp<int64_t>(left, 0, guest::kFilePieceBytes);
    if (wanted > 0) {
      CO_ASSIGN_OR_RETURN(const auto session, sessions.Find(request.sandbox()));
      CO_RETURN_IF_ERROR(session->CheckNotPausing());
      CO_ASSIGN_OR_RETURN(
          *response.mutable_content(),
          co_await workspace::ReadAt(*session->guest(), request.path(), offset, wanted));
    }
    if (!co_await out.Write(response)) co_return absl::CancelledError("the reader has gone");
    offset += wanted;
    left -= wanted;
    if (left <= 0 || std::ssize(response.content()) < wanted) co_return absl::OkStatus();
  }
}

Task<absl::Status> Remove(Session& session, const RemoveFileRequest& request) {
  return Edit(session, request, workspace::Remove(*session.guest(), request.path()));
}

Task<absl::Status> Move(Session& session, const MoveFileRequest& request) {
  return Edit(session, request,
              workspace::Move(*session.guest(), request.path(), request.destination()));
}

Task<absl::StatusOr<bool>> MakeFolder(Session& session, const MakeFolderRequest& request) {
  return Edit(session, request, workspace::MakeFolder(*session.guest(), request.path()));
}

}  // namespace tollbox::executor::transfers
