#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include <deque>
#include <string>

namespace tollbox::rpc {

// What waits to be written to a stream of batches. Protobuf reads messages that are joined as one,
// with the repeated fields of all, so each part is added as a batch of its own.
class Backlog {
 public:
  bool empty() const { return batches_.empty(); }

  void Add(const google::protobuf::Message& part) {
    if (empty() || batches_.back().size() + part.ByteSizeLong() > kBatchBytes) {
      batches_.emplace_back();
    }
    batches_.back() += part.SerializeAsString();
  }

  // REQUIRES: it is not empty.
  grpc::ByteBuffer Take() {
    const grpc::Slice slice(batches_.front());
    batches_.pop_front();
    return {&slice, 1};
  }

 private:
  static constexpr size_t kBatchBytes = 1 << 20;

  std::deque<std::string> batches_;
};

}  // namespace tollbox::rpc
