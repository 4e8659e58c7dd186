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

// The method that takes this request. Each has its own request type, in its service's file.
const google::protobuf::MethodDescriptor& MethodFor(const google::protobuf::Message& request,
                                                    const google::protobuf::Message& response);

// Such as "/package.Service/Method".
std::string PathOf(const google::protobuf::MethodDescriptor& method);

// gRPC reads an address as a URI, so odd characters in a socket's path need escapes.
std::string ToTarget(std::string_view address);

grpc::ByteBuffer Serialize(const google::protobuf::Message& message);
bool Parse(const grpc::ByteBuffer& buffer, google::protobuf::Message& message);

}  // namespace tollbox::rpc
