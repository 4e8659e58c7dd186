#pragma once

#include <absl/status/status.h>

#include "common/rpc/server/server.h"
#include "gateway/overload/admission.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

// What the public and the admin gRPC services share.
namespace tollbox::gateway {

// Holds each client of the public server to its share: of connections, of calls from the moment
// that their headers come, and of the memory for requests that are still arriving.
rpc::Server::Options PublicDoorOptions(AdmissionController& admission,
                                       std::shared_ptr<tls::Identity> identity);

// Counts a reply until it has left. If that is refused, send the refusal in its place.
absl::Status KeepReply(const google::protobuf::Message& reply, rpc::Context& context);

// Also sends the request's id back as metadata.
Origin OriginOf(rpc::Context& context);

// The message is the problem's code, a colon and its detail. Its headers become metadata.
absl::Status ToStatus(const Problem& problem, rpc::Context& context);

}  // namespace tollbox::gateway
