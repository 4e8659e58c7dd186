#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>
#include <google/protobuf/message.h>
#include <grpcpp/channel.h>

#include <memory>

#include "common/async/task.h"

namespace tollbox::rpc {

// Makes unary calls through a channel's BatchService. A call leaves at once, with whatever else its
// thread sends under the same Cork, or was added during the last write. Thread-safe.
class BatchClient {
 public:
  explicit BatchClient(std::shared_ptr<grpc::Channel> channel) : channel_(std::move(channel)) {}

  Task<absl::Status> Call(const google::protobuf::MethodDescriptor& method,
                          const google::protobuf::Message& request,
                          google::protobuf::Message& response, absl::Duration timeout);

 private:
  class Stream;

  const std::shared_ptr<grpc::Channel> channel_;
  absl::Mutex mutex_;
  std::weak_ptr<Stream> newest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::rpc
