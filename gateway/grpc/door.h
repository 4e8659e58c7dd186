#pragma once

#include <absl/status/status.h>

#include "common/rpc/server.h"
#include "gateway/overload/doorman.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

// What the public and the admin gRPC services share.
namespace tollbox::gateway {

// For the public server's Options::admit.
absl::Status AdmitCall(Doorman& doorman, rpc::Context& context, size_t request_bytes);

// Also sends the request's id back as metadata.
Origin OriginOf(rpc::Context& context);

// The message is the problem's code, a colon and its detail. Its headers become metadata.
absl::Status ToStatus(const Problem& problem, rpc::Context& context);

}  // namespace tollbox::gateway
