#pragma once

#include <absl/status/statusor.h>

#include <list>
#include <memory>
#include <string_view>

#include "executor-svc/launchers/launcher.h"
#include "executor-svc/metrics.h"
#include "executor-svc/sessions/session_command.h"

namespace tollbox::executor {

// A session's commands: those that run, and the latest that have ended. It holds them to their own
// limits, and to those that they share. For one thread at a time.
class Commands {
 public:
  Commands(Sandbox& sandbox, Metrics& metrics) : sandbox_(sandbox), metrics_(metrics) {}

  void Start(const guest::Start& start, const sandbox::v1::StartCommandRequest& request);
  // Null if there was none, or it is forgotten.
  std::shared_ptr<SessionCommand> Find(std::string_view job_id) const;
  size_t CountRunning() const;
  bool HasForeground() const;

  // Takes any frame that answers no other request.
  void Handle(const guest::Frame& frame);
  // Gives the time until it is next needed. An error means that the sandbox is out of control.
  absl::StatusOr<absl::Duration> Enforce();
  // For when the sandbox has died, or is about to be destroyed. It is not used again.
  void FinishAll();

 private:
  absl::Status Measure();
  void Finish(SessionCommand& command, std::optional<guest::Exited> exited);
  void ForgetOld(bool background);

  Sandbox& sandbox_;
  Metrics& metrics_;
  const Stopwatch clock_;
  // The newest is first, and one that has ended counts from then.
  std::list<std::shared_ptr<SessionCommand>> commands_;
  Usage usage_;
  absl::Duration measured_at_;
  // The shared limit that was last met, and when.
  job::v1::Limit strained_ = job::v1::LIMIT_UNSPECIFIED;
  absl::Duration strained_at_;
  // Output that no remembered command accounts for.
  int64_t stray_bytes_ = 0;
};

}  // namespace tollbox::executor
