#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/async/latch.h"
#include "common/async/periodic.h"
#include "common/async/task.h"
#include "executor-svc/images/image.h"
#include "executor-svc/telemetry/stopwatch.h"
#include "tollbox/executor/v1/executor.pb.h"

namespace tollbox::executor {

struct ImageOptions {
  // Holds share/images/default, share/locks and libexec/provide-image.
  std::filesystem::path prefix;
  // The operator's images, each with the packages that it adds to the default one.
  std::map<std::string, std::vector<std::string>> listed;
  // Where their lock files are kept. Empty means the cache.
  std::filesystem::path locks;
};

// The images that jobs may choose by name. The default one is built with the programs, the
// operator's at start, and other shipped ones for their first job. One is built at a time, in the
// background. Thread-safe.
class Images {
 public:
  // FailedPrecondition: the default image is missing or damaged.
  static absl::StatusOr<std::unique_ptr<Images>> Open(const ImageOptions& options);
  ~Images() { stop_.request_stop(); }

  const Image& default_image() const { return *default_; }

  // An empty name means the default. The image lasts as long as this object.
  //   InvalidArgument    in words for the caller: there is no such image
  //   ResourceExhausted  it is still being built after `patience`
  //   Unavailable        its build failed, and is tried again for a job that comes a minute later
  Task<absl::StatusOr<const Image*>> Find(std::string name, absl::Duration patience);

  void Describe(v1::DescribeSandboxesResponse& offer) const;

 private:
  struct Entry {
    std::vector<std::string> build_command;
    std::map<std::string, std::string> packages;
    std::optional<Image> image;
    // Present while a build is wanted or under way.
    std::optional<Latch> built;
    absl::Duration retry_at;
  };

  Images() = default;
  absl::Duration BuildNext();

  const Stopwatch clock_;
  std::stop_source stop_;
  mutable absl::Mutex mutex_;
  // None is added or removed after Open.
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  const Image* default_ = nullptr;
  std::optional<Periodic> builder_;
};

}  // namespace tollbox::executor
