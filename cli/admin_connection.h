#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "common/rpc/client.h"
#include "libs/tlog/keys.h"

namespace tollbox::cli {

// The gateway's admin port and an admin key. Each comes from a flag, else from the environment,
// else from a running stack's local.json, whose key is sent only to that stack's own address.
class AdminConnection {
 public:
  // Adds --admin, --data and --admin-key-file, which point into this object.
  void AddOptions(std::vector<Option>& options);

  // Calls the method that takes this request. It blocks.
  template <typename Response>
  absl::StatusOr<Response> Call(const google::protobuf::Message& request,
                                absl::Duration timeout = absl::Minutes(1)) {
    if (absl::Status connected = Connect(); !connected.ok()) return connected;
    absl::StatusOr<Response> response = SyncWait(client_->Call<Response>(request, timeout));
    return response.ok() ? response : Explain(response.status());
  }

  // `flag` is the log's key or the name of a file that holds it. The gateway is never asked.
  absl::StatusOr<tlog::VerifierKey> LogKey(const std::optional<std::string>& flag);

 private:
  absl::Status Connect();
  absl::Status Explain(const absl::Status& failure) const;

  std::optional<std::string> address_;
  std::optional<std::string> data_;
  std::optional<std::string> key_file_;
  std::string local_log_key_;
  std::unique_ptr<rpc::Client> client_;
};

}  // namespace tollbox::cli
