#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/config/config.h"
#include "common/telemetry/metrics.h"
#include "gateway/overload/address.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

// Neither class is thread-safe.

namespace tollbox::gateway {

// A time for each of a bounded number of names. One that has passed is forgotten.
class ExpiryTable {
 public:
  explicit ExpiryTable(size_t capacity = 65'536) : capacity_(capacity) {}

  // `now`, if it has none that is later.
  absl::Time Of(const std::string& name, absl::Time now) const;
  bool Has(const std::string& name, absl::Time now) const { return Of(name, now) > now; }
  bool HasRoomFor(const std::string& name, absl::Time now);
  // Does nothing if there is no room.
  void Set(const std::string& name, absl::Time deadline, absl::Time now);

 private:
  const size_t capacity_;
  std::unordered_map<std::string, absl::Time> deadlines_;
  absl::Time next_sweep_ = absl::InfinitePast();
};

// Lets each name spend `count` units a period, all at once if it likes. A cost may be known only
// afterwards, so spending past the limit is possible, and is waited off. Names that find the table
// full share one allowance.
class RateLimiter {
 public:
  RateLimiter(int64_t count, absl::Duration period, size_t names = 65'536)
      : period_(period), per_unit_(period / count), repaid_(names) {}

  // How long until it may spend one more. Zero if it may now.
  absl::Duration Wait(const std::string& name, absl::Time now);
  // Negative units give some back.
  void Spend(const std::string& name, int64_t units, absl::Time now);

 private:
  const absl::Duration period_;
  const absl::Duration per_unit_;
  // When all that each name has spent will have been made up.
  ExpiryTable repaid_;
  absl::Time others_repaid_ = absl::InfinitePast();
};

// `gateway.overload` and `gateway.trusted_proxies`. Each replica counts for itself.
struct OverloadLimits {
  // Faults are noted in the gateway's section.
  static OverloadLimits Read(const config::Section& gateway);

  std::vector<AddressRange> trusted_proxies;
  // One client may have a quarter of each of these three.
  int64_t max_calls = 1024;
  int64_t max_memory_bytes = 256 << 20;
  int64_t max_connections = 4096;
  absl::Duration client_timeout = absl::Seconds(15);
  // For each client. All of them together may fail ten times as often, and have five times the
  // jobs.
  int64_t free_requests_per_minute = 6000;
  int64_t failed_payments_per_minute = 120;
  int64_t free_jobs_per_hour = 600;
};

enum class ShedReason {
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
class AdmissionController {
 public:
  using Clock = std::function<absl::Time()>;
  AdmissionController(OverloadLimits limits, telemetry::Registry& metrics, Clock clock = absl::Now);

  // Puts the client's address in `origin`, in place of a proxy's, and gives it a ticket.
  // `body_bytes` is what the request says that it will send.
  Answer<> Admit(Origin& origin, size_t body_bytes);

  // From now on /readyz is refused, so that balancers look elsewhere.
  void Drain() { draining_ = true; }
  bool draining() const { return draining_; }

  const OverloadLimits& limits() const { return limits_; }
  // For gRPC messages that are still arriving.
  MemoryPool& arriving() { return arriving_; }
  void Count(ShedReason reason) const { shed_[reason].Increment(); }

 private:
  friend class Ticket;
  struct Load {
    int64_t calls = 0;
    int64_t bytes = 0;
  };

  std::unexpected<Problem> Shed(ShedReason reason, ProblemKind kind, std::string_view detail,
                                absl::Duration wait = absl::Seconds(1)) const;

  const OverloadLimits limits_;
  const Clock clock_;
  const telemetry::CounterBy<ShedReason> shed_;
  telemetry::Gauge& calls_gauge_;
  telemetry::Gauge& bytes_gauge_;
  ReplyPools reply_pools_;
  MemoryPool arriving_;
  std::atomic<bool> draining_ = false;
  std::once_flag warned_of_proxy_;

  absl::Mutex mutex_;
  Load load_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<std::string, Load> load_of_ ABSL_GUARDED_BY(mutex_);
  RateLimiter requests_ ABSL_GUARDED_BY(mutex_);
  RateLimiter log_lines_ ABSL_GUARDED_BY(mutex_);
  RateLimiter free_jobs_ ABSL_GUARDED_BY(mutex_);
  RateLimiter all_free_jobs_ ABSL_GUARDED_BY(mutex_);
  RateLimiter failures_ ABSL_GUARDED_BY(mutex_);
  RateLimiter all_failures_ ABSL_GUARDED_BY(mutex_);
  ExpiryTable failed_lately_ ABSL_GUARDED_BY(mutex_);
  ExpiryTable paid_lately_ ABSL_GUARDED_BY(mutex_);
  // The digests of the headers that brought replays.
  ExpiryTable replayed_lately_ ABSL_GUARDED_BY(mutex_);
  // The digests of keys that the operator issued.
  ExpiryTable known_keys_ ABSL_GUARDED_BY(mutex_);
};

// One request's place in the gateway, until the last copy of its Origin is gone. Its sender is a
// stranger, and is held to the rates, unless it brings a key that the operator issued. Thread-safe.
class Ticket {
 public:
  Ticket(AdmissionController& admission, const Origin& origin);
  Ticket(const Ticket&) = delete;
  ~Ticket();

  const std::string& address() const { return address_; }
  bool trusted() const;
  // It was refused for what all strangers together have used.
  bool rationed() const;
  // Lines about strangers' requests are rationed, or they could fill the disk.
  bool MayLog() const;

  // Accounts for bytes of the request as they arrive.
  Answer<> Receive(size_t bytes) { return Take({.bytes = static_cast<int64_t>(bytes)}); }
  // Once it is whole, takes a place among the calls, and the memory that parsing will need.
  Answer<> Begin(size_t parsed_bytes) { return Take({1, static_cast<int64_t>(parsed_bytes)}); }

  // An empty caller if its key was refused.
  void NoteCaller(const job::v1::Caller& caller);
  // It brought a session's token or a port's name, so the session has paid for it.
  void NoteSessionTraffic();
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
  friend class AdmissionController;
  using Load = AdmissionController::Load;

  Answer<> Admit(std::string_view path, size_t body_bytes);
  Answer<> Take(Load more);
  Answer<> CheckRoom(Load more) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(admission_.mutex_);
  void AddLoad(Load more) ABSL_EXCLUSIVE_LOCKS_REQUIRED(admission_.mutex_);
  // It was not a free request after all.
  void RefundFreeRequest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(admission_.mutex_);
  Answer<> CheckFreeJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(admission_.mutex_);
  void SpendFreeJobs(size_t units) ABSL_EXCLUSIVE_LOCKS_REQUIRED(admission_.mutex_);

  AdmissionController& admission_;
  const std::string address_;
  const std::string client_;
  const std::string key_digest_;
  const bool is_probe_;
  Load load_ ABSL_GUARDED_BY(admission_.mutex_);
  bool trusted_ ABSL_GUARDED_BY(admission_.mutex_) = false;
  bool counted_ ABSL_GUARDED_BY(admission_.mutex_) = false;
  bool took_log_line_ ABSL_GUARDED_BY(admission_.mutex_) = false;
  bool refunded_ ABSL_GUARDED_BY(admission_.mutex_) = false;
  bool rationed_ ABSL_GUARDED_BY(admission_.mutex_) = false;
};

}  // namespace tollbox::gateway
