#include "common/rpc/wire.h"

#include <absl/log/absl_check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>
#include <grpcpp/support/proto_buffer_reader.h>

namespace tollbox::rpc {

const google::protobuf::MethodDescriptor& MethodFor(const google::protobuf::Message& request,
                                                    const google::protobuf::Message& response) {
  const google::protobuf::FileDescriptor& file = *request.GetDescriptor()->file();
  const google::protobuf::MethodDescriptor* found = nullptr;
  for (int i = 0; i < file.service_count(); ++i) {
    for (int j = 0; j < file.service(i)->method_count(); ++j) {
      const auto* method = file.service(i)->method(j);
      // Where a stream shares its request with a plain method, the plain one is meant.
      if (method->input_type() == request.GetDescriptor() &&
          (found == nullptr || !method->server_streaming())) {
        found = method;
      }
    }
  }
  ABSL_CHECK(found != nullptr && found->output_type() == response.GetDescriptor())
      << "no method takes " << request.GetTypeName() << " and gives " << response.GetTypeName();
  return *found;
}

std::string PathOf(const google::protobuf::MethodDescriptor& method) {
  return absl::StrCat("/", method.service()->full_name(), "/", method.name());
}

std::string ToTarget(std::string_view address) {
  if (!absl::ConsumePrefix(&address, "unix:")) return std::string(address);
  std::string target = "unix:";
  for (const char c : address) {
    const bool plain = absl::ascii_isalnum(c) || std::string_view("/._-").contains(c);
    target += plain ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<unsigned char>(c));
  }
  return target;
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

grpc::ByteBuffer Serialize(const google::protobuf::Message& message) {
  const grpc::Slice slice(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

bool Parse(const grpc::ByteBuffer& buffer, google::protobuf::Message& message) {
  grpc::ByteBuffer shared = buffer;
  grpc::ProtoBufferReader reader(&shared);
  return reader.status().ok() &&
         message.ParseFromBoundedZeroCopyStream(&reader, static_cast<int>(buffer.Length()));
}

}  // namespace tollbox::rpc
