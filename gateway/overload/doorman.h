#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "common/telemetry/metrics.h"
#include "gateway/overload/limits.h"
#include "gateway/overload/rate.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

namespace tollbox::gateway {

enum class Shed {
  kCalls,
  kMemory,
  kConnections,
  kClientConnections,
  kFreeRequests,
  kFreeJobs,
  kFailedPayments,
};

// Decides which requests the public doors take on, from memory and before any service is asked.
// A full gateway is a 503, and a client past its own rate a 429. Thread-safe.
class Doorman {
 public:
  using Clock = std::function<absl::Time()>;
  Doorman(OverloadLimits limits, telemetry::Registry& metrics, Clock clock = absl::Now);

  // Puts the client's address in `origin`, in place of a proxy's, and gives it a ticket.
  // `body_bytes` is what the request says that it will send.
  Answer<> Admit(Origin& origin, size_t body_bytes);

  // From now on /readyz is refused, so that balancers look elsewhere.
  void Drain() { draining_ = true; }
  bool draining() const { return draining_; }

  const OverloadLimits& limits() const { return limits_; }
  // For gRPC messages that are still arriving.
  MemoryPool& arriving() { return arriving_; }
  void Count(Shed reason) const { shed_[reason].Increment(); }

 private:
  friend class Ticket;
  struct Load {
    int64_t calls = 0;
    int64_t bytes = 0;
  };

  // These need the mutex.
  Answer<> CheckRoom(const Ticket& ticket, Load more) const;
  void AddLoad(Ticket& ticket, Load more);

  std::unexpected<Problem> Turn(Shed reason, int status, std::string_view detail,
                                absl::Duration wait = absl::Seconds(1)) const;

  const OverloadLimits limits_;
  const Clock clock_;
  const telemetry::CounterBy<Shed> shed_;
  telemetry::Gauge& calls_gauge_;
  telemetry::Gauge& bytes_gauge_;
  ReplyPools reply_pools_;
  MemoryPool arriving_;
  std::atomic<bool> draining_ = false;
  std::once_flag warned_of_proxy_;

  std::mutex mutex_;
  Load load_;
  std::unordered_map<std::string, Load> load_of_;
  Rate requests_;
  Rate log_lines_;
  Rate free_jobs_;
  Rate all_free_jobs_;
  Rate failures_;
  Rate all_failures_;
  Deadlines failed_lately_;
  Deadlines paid_lately_;
  // The digests of the headers that brought replays.
  Deadlines replayed_lately_;
  // The digests of keys that the operator issued.
  Deadlines known_keys_;
};

// One request's place in the gateway, until the last copy of its Origin is gone. Its sender is a
// stranger, and is held to the rates, unless it brings a key that the operator issued. Thread-safe.
class Ticket {
 public:
  Ticket(Doorman& doorman, const Origin& origin);
  Ticket(const Ticket&) = delete;
  ~Ticket();

  const std::string& address() const { return address_; }
  bool trusted() const;
  // It was refused for what all strangers together have used.
  bool rationed() const;
  // Lines about strangers' requests are rationed, or they could fill the disk.
  bool MayLog() const;

  // Accounts for bytes of the request as they arrive.
  Answer<> Receive(size_t bytes);
  // Once it is whole, takes a place among the calls, and the memory that parsing will need.
  Answer<> Begin(size_t parsed_bytes);

  // An empty caller if its key was refused.
  void NoteCaller(const job::v1::Caller& caller);
  // It also makes up for one payment that earned nothing.
  void NotePaid();

  // Ask before anything that reads the chain or holds a job, and say if it then earned nothing.
  Answer<> MayTryPayment();
  void NoteFailedPayment();
  // A replay that brings a fresh payment reads the chain and writes a row, and leaves the payment
  // unspent. So it counts as a failed one, unless the very same headers came lately.
  void NoteReplay(const Headers& headers);

  // A free job leaves rows for good, and its request and result for a day.
  Answer<> MayRunFreeJob();
  Answer<> TakeFreeJob(size_t request_bytes);
  void NoteFreeResult(size_t bytes);

 private:
  friend class Doorman;
  // These need the mutex. Excuse says that it was not a free request after all.
  void Excuse();
  Answer<> CheckFreeJobs();
  void SpendFreeJobs(size_t units);

  Doorman& doorman_;
  const std::string address_;
  const std::string client_;
  const std::string key_digest_;
  const bool is_probe_;
  // The doorman's mutex guards the rest.
  Doorman::Load load_;
  bool trusted_ = false;
  bool counted_ = false;
  bool took_log_line_ = false;
  bool excused_ = false;
  bool rationed_ = false;
};

}  // namespace tollbox::gateway
