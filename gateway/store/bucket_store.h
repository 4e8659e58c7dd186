#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <string>
#include <utility>

#include "common/http_client/http_client.h"
#include "gateway/store/store.h"

namespace tollbox::gateway {

// A whole bucket, through the S3 API.
class BucketStore final : public Store {
 public:
  // `url` is the bucket's, in either style, with no slash at its end.
  BucketStore(std::string url, http_client::AwsCredentials credentials)
      : url_(std::move(url)), credentials_(std::move(credentials)) {}

  absl::Status Put(const std::string& name, std::string_view bytes) override;
  absl::StatusOr<std::string> Get(const std::string& name) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& holder) override;
  absl::Status Delete(const std::string& name) override;
  absl::Status Probe() override;

 private:
  // Gives the body of a good answer. `target` follows the bucket's URL and a slash. A failure that
  // may pass is tried again, all within `timeout`.
  absl::StatusOr<std::string> Send(std::string_view method, std::string_view target,
                                   std::string_view body = {},
                                   absl::Duration timeout = absl::Seconds(30)) const;

  const std::string url_;
  const http_client::AwsCredentials credentials_;
  absl::Mutex mutex_;
  absl::Time last_good_probe_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace tollbox::gateway
