#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "executor-svc/engine/pipe.h"

namespace tollbox::executor {

// A session's watches on its folders. Each is a helper in the sandbox, whose changes wait in its
// pipe until they are read. Errors are those of sandbox.proto. Thread-safe.
class Watches {
 public:
  explicit Watches(std::shared_ptr<Guest> guest) : guest_(std::move(guest)) {}

  // Gives its id, once no later change can be missed.
  Task<absl::StatusOr<std::string>> Start(std::string path, bool recursive);
  // Gives no changes if none came in time.
  Task<absl::StatusOr<sandbox::v1::ReadWatchResponse>> Read(std::string id, absl::Duration wait,
                                                            std::stop_token cancelled);
  void Stop(const std::string& id);

 private:
  struct Watch {
    std::unique_ptr<Pipe> helper;
    // The start of a record whose end is yet to come.
    std::string unparsed;
    // These two are guarded by the table's mutex.
    bool is_being_read = true;
    Stopwatch unread;
  };

  absl::StatusOr<std::shared_ptr<Watch>> Add(const std::string& id, const std::string& path,
                                             bool recursive);
  absl::StatusOr<std::shared_ptr<Watch>> BeginRead(const std::string& id);
  void EndRead(Watch& watch);

  const std::shared_ptr<Guest> guest_;
  absl::Mutex mutex_;
  std::map<std::string, std::shared_ptr<Watch>> watches_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::executor
