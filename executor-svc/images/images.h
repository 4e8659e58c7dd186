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
  // Holds share/images, share/locks and libexec/provide-image.
  std::filesystem::path prefix;
  // The operator's images, each with what provide-image is told of it: the packages that it adds to
  // the default one, or "--oci" and a source.
  std::map<std::string, std::vector<std::string>> listed;
  // Where their lock files are kept. Empty means the cache.
  std::filesystem::path locks;
  // Whether they are built at once, and not for their first job.
  bool build_at_start = false;
  // Whether to find out at once which images an earlier run has built.
  bool search_cache = false;
};

// The images that jobs may choose by name: those that came built, in share/images, those that have
// a lock or a recipe in share/locks, and the operator's. One is built at a time, in the background.
// Thread-safe.
class Images {
 public:
  // FailedPrecondition: the default image is missing, or one that came built is damaged.
  static absl::StatusOr<std::unique_ptr<Images>> Open(const ImageOptions& options);
  ~Images() { stop_.request_stop(); }

  const Image& default_image() const { return *default_; }

  // An empty name means the default. The image lasts as long as this object.
  // Each error is in words for the caller.
  //   InvalidArgument    there is no such image
  //   ResourceExhausted  it is still being built after `patience`
  //   Unavailable        its build failed, and is tried again for a job that comes a minute later
  Task<absl::StatusOr<const Image*>> Find(std::string name, absl::Duration patience);

  // Starts to build it unless it is ready, even if it has only just failed.
  // InvalidArgument: there is no such image.
  absl::Status Build(const std::string& name);

  void Describe(v1::DescribeSandboxesResponse& offer) const;

 private:
  struct Entry {
    void Enqueue();

    std::vector<std::string> build_command;
    // From its lock, until there is an image to ask.
    Image::Table packages;
    std::optional<Image> image;
    // Present while a build is wanted or under way.
    std::optional<Latch> built;
    std::string progress;
    // Why the last build failed.
    std::string problem;
    absl::Duration retry_at;
  };

  Images() = default;
  void AddShipped(const ImageOptions& options) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AddBuilt(const std::filesystem::path& prefix) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddListed(const ImageOptions& options) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SearchCache() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Entry*> Named(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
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
