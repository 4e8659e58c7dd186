#pragma once

#include <absl/status/status.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/status.h>

#include <string>
#include <string_view>

// What the client and the server share. Only common/rpc includes this, and so gRPC's headers.
namespace tollbox::rpc {

// Between services, a peer that stays silent for the sum of these is taken for dead.
inline constexpr int kPingIntervalMs = 2000;
inline constexpr int kPingTimeoutMs = 5000;
// While any other ping is unanswered, this counts in place of the keepalive's own timeout.
inline constexpr char kPingTimeoutArgument[] = "grpc.http2.ping_timeout_ms";

// The method that takes this request. Each has its own request type, in its service's file.
const google::protobuf::MethodDescriptor& MethodFor(const google::protobuf::Message& request,
                                                    const google::protobuf::Message& response);

// Such as "/package.Service/Method".
std::string PathOf(const google::protobuf::MethodDescriptor& method);

// gRPC reads an address as a URI, so odd characters in a socket's path need escapes.
std::string ToTarget(std::string_view address);

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

grpc::ByteBuffer Serialize(const google::protobuf::Message& message);
bool Parse(const grpc::ByteBuffer& buffer, google::protobuf::Message& message);

}  // namespace tollbox::rpc
