#pragma once

#include <absl/status/statusor.h>

#include "common/rpc/server/server.h"
#include "executor-svc/sessions/session_table.h"

// Single files on their way into and out of a session. sandbox.proto says what each does. A stream
// looks its session up for each piece, so that a slow client does not keep one that has ended.
namespace tollbox::executor::transfers {

// Gives the whole file's size.
Task<absl::StatusOr<int64_t>> Write(const SessionTable& sessions,
                                    const sandbox::v1::WriteFileRequest& first,
                                    const rpc::Reader<sandbox::v1::WriteFileRequest>& rest);

Task<absl::Status> Read(const SessionTable& sessions, const sandbox::v1::ReadFileRequest& request,
                        const rpc::Writer<sandbox::v1::ReadFileResponse>& out);

Task<absl::Status> Remove(Session& session, const sandbox::v1::RemoveFileRequest& request);
Task<absl::Status> Move(Session& session, const sandbox::v1::MoveFileRequest& request);
// False if it was there already.
Task<absl::StatusOr<bool>> MakeFolder(Session& session,
                                      const sandbox::v1::MakeFolderRequest& request);

}  // namespace tollbox::executor::transfers
