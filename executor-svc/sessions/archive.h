#pragma once

#include <absl/status/statusor.h>

#include "common/rpc/server/server.h"
#include "executor-svc/sessions/session.h"

// A session's files as a tar, on their way to the store and back. The sandbox makes the tar and
// unpacks it. Here it is only cut and hashed, and never parsed. sandbox.proto says what each does.
namespace tollbox::executor::archive {

Task<absl::StatusOr<int64_t>> Measure(Session& session);

Task<absl::Status> Pack(Session& session, const sandbox::v1::PackFilesRequest& request,
                        const rpc::Writer<sandbox::v1::PackFilesResponse>& out);

Task<absl::Status> Unpack(Session& session, sandbox::v1::UnpackFilesRequest piece,
                          const rpc::Reader<sandbox::v1::UnpackFilesRequest>& rest);

}  // namespace tollbox::executor::archive
