#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "common/async/latch.h"
#include "common/async/task.h"
#include "executor-svc/pool/booted.h"
#include "executor-svc/sessions/commands.h"

namespace tollbox::executor {

// What every call gives for a session that is not here.
absl::Status NoSession();

// A sandbox that lasts for many commands, and the thread that listens to its init. It ends when it
// is closed, when its sandbox dies, or when its time is up and it has neither a reservation nor a
// command in the foreground. Errors are those of sandbox.proto. Thread-safe, and no call blocks.
class Session {
 public:
  // It starts with no time, and one reservation, whose id is `id`.
  Session(std::string id, const Shape& shape, Booted booted, Metrics& metrics);
  // Blocks. It must not run in a coroutine that this session resumed.
  ~Session();

  // Whether it has time left.
  absl::Status Check() const;
  // Keeps it alive for a few minutes, until Release or Start. A repeat renews it.
  absl::Status Reserve(const std::string& job_id, bool for_command);
  // It then lasts at least `ttl` from now.
  absl::Status Release(const std::string& job_id, absl::Duration ttl);
  // Completes once the sandbox is gone.
  Task<> Close();

  // REQUIRES: ValidateCommand accepts it.
  absl::Status Start(const sandbox::v1::StartCommandRequest& request);
  // Works for a while after the session has ended, too. Also gives the command's limits and
  // artifact paths.
  Task<absl::StatusOr<sandbox::v1::ReadCommandResponse>> Read(
      const sandbox::v1::ReadCommandRequest& request, job::v1::Job& job, std::stop_token cancelled);
  bool HasStarted(const std::string& job_id) const;

  // Puts a request about files to the init, and gives its kDone or kFailed.
  Task<absl::StatusOr<guest::Frame>> Ask(guest::Type type, std::string payload);

  const job::v1::Isolation& isolation() const { return isolation_; }
  // The highest that iam-svc has placed it here with.
  int64_t epoch() const { return epoch_; }
  void RaiseEpoch(int64_t epoch) {
    for (int64_t old = epoch_; old < epoch && !epoch_.compare_exchange_weak(old, epoch);) {
    }
  }
  // How long ago its sandbox went, if it has.
  std::optional<absl::Duration> GoneFor() const;
  // Whether it was lost by our fault, and the time that it had is not yet over.
  bool IsOwedTime() const;

 private:
  struct Reservation {
    absl::Duration lapses_at;
    bool for_command = false;
  };
  struct Question {
    Latch answered;
    std::optional<guest::Frame> answer;
  };

  void Listen();
  void BeginToClose();
  void End();
  void Wake() const;
  // These need the lock. Turn gives the time until it is next needed, and adds whom to wake.
  absl::StatusOr<absl::Duration> Turn(std::vector<Latch>& news);
  absl::Status CheckAlive() const;
  absl::Status CheckRoom(const std::string& job_id) const;

  const std::string id_;
  const Allowance allowance_;
  job::v1::Isolation isolation_;
  Metrics& metrics_;
  const Stopwatch clock_;
  const UniqueFd wake_;
  const Latch gone_;
  std::atomic<int64_t> epoch_ = 0;

  mutable std::mutex mutex_;
  // Not to be used once `ending_` is set.
  Booted booted_;
  Commands commands_;
  absl::Duration expires_at_;
  std::map<std::string, Reservation> reservations_;
  std::map<uint32_t, Question*> questions_;
  // Set, and replaced, whenever a command has news.
  Latch changed_;
  std::optional<SessionEnd> ending_;
  // What every call gives once it is ending.
  absl::Status end_status_ = NoSession();
  std::optional<absl::Duration> gone_at_;
  std::jthread listener_;
};

}  // namespace tollbox::executor
