#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>

#include "cli/doctor/installation.h"
#include "common/rpc/client/client.h"
#include "tollbox/executor/v1/executor.pb.h"

namespace tollbox::cli::doctor {

// An installation's executor. The running one knows best: a service has cgroups and a cache that a
// shell may not. If none runs, one is started, and lasts as long as this object.
class LocalExecutor {
 public:
  // A new one has `config` over `base`. The error is the last that it said.
  static absl::StatusOr<std::unique_ptr<LocalExecutor>> Reach(const Installation& installation,
                                                              Installation::Base base,
                                                              json::Value config);
  // One that has the operator's images, and builds none until it is asked.
  static absl::StatusOr<std::unique_ptr<LocalExecutor>> ReachForImages(
      const Installation& installation);
  ~LocalExecutor();

  absl::StatusOr<executor::v1::DescribeSandboxesResponse> Describe() const;
  // As Prometheus would read them.
  absl::StatusOr<std::string> Metrics() const;
  // Does not wait for the build.
  absl::Status BuildImage(const std::string& name) const;

 private:
  LocalExecutor(const std::string& address, std::string metrics_url)
      : client_(address), metrics_url_(std::move(metrics_url)) {}

  rpc::Client client_;
  std::string metrics_url_;
  std::optional<Installation::Trial> trial_;
};

}  // namespace tollbox::cli::doctor
