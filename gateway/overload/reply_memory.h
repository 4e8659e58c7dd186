#pragma once

// The memory that replies take, reserved before it is used.
//
// A command may keep 2 MiB of output, which JSON can make six times as long, and which is then held
// in several copies. To set all of that aside for each `true` would let five jobs run at once. So a
// job reserves twice: its output at its worst before it starts, and the copies of its reply at
// their true size before any is made. Both wait for room, and only the first can refuse a command.

#include <memory>
#include <string>
#include <string_view>

#include "gateway/overload/memory_pool.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

namespace tollbox::gateway {

// What all requests share.
struct ReplyPools {
  // `output` and `replies` hold `limit` bytes each, and `transfers` a quarter of that. Part of each
  // is kept for the operator's keys. `refusals` counts what is turned away.
  ReplyPools(int64_t limit, telemetry::Registry& metrics, telemetry::Counter& refusals);

  telemetry::Counter& refusals;
  WorkerPool resumer;
  // The output that running jobs may bring.
  MemoryPool output;
  // What is read and written for free: the pieces of files on their way, and polled output.
  MemoryPool transfers;
  // Large replies, from before they are made until they are written.
  MemoryPool replies;
  // One reply at a time, for a job that has run while slow readers have the rest. No client can
  // keep it, so every result gets stored.
  MemoryPool overflow;
  absl::Mutex mutex;
  // Ends the waits for `overflow`, and is then replaced.
  std::stop_source store_failed ABSL_GUARDED_BY(mutex);
};

// One request's reservations, which last as long as it does. Take one step at a time. Every refusal
// is 503 `overloaded`.
class ReplyMemory {
 public:
  // It counts nothing, and so has no state.
  ReplyMemory() = default;
  ReplyMemory(ReplyPools& pools, std::string address, absl::Duration patience = absl::Seconds(30))
      : pools_(&pools), patience_(patience), owner_{.address = std::move(address)} {}

  // Before a job starts. A tool with no effects reserves nothing, since its answer can be dropped.
  Task<Answer<>> ReserveOutput(const job::v1::Caller& caller, const job::v1::Job& job,
                               bool has_effects, absl::Duration patience);
  // Before an outcome becomes JSON. It refuses a large one that nothing was reserved for, and one
  // that waits behind a result that cannot be stored.
  Task<Answer<>> ReserveReply(const job::v1::Caller& caller, const job::v1::Outcome& outcome);
  // The ledger has not taken the reply. If it is in `overflow`, those that wait there give up too,
  // or each would wait out the ledger in turn.
  void StoreFailed();

  // Before the ledger is asked for a job's result, whose size is not known. Found then gives back
  // what that did not need, and takes an empty text if there was none.
  Task<Answer<>> ReserveStored(const job::v1::Caller& caller, const job::v1::Job& job);
  void Found(std::string_view reply_json);

  // Before a file starts to move in pieces.
  Task<Answer<>> ReserveTransfer(const job::v1::Caller& caller);
  // Before the executor is asked for the output that a command has so far.
  Task<Answer<>> ReservePoll(const job::v1::Caller& caller);
  // Before a reply that is known to take this much is gathered.
  Task<Answer<>> ReserveWhole(const job::v1::Caller& caller, int64_t bytes);

  // For a door, once the reply's bytes are all that is left. If it refuses, send that in the
  // reply's place: a job's result stays owed. A small reply changes nothing, so it may be sent
  // while its job goes on.
  Answer<> Keep(size_t bytes);
  // For a stored reply that must wait, as behind a stream's unread output, before a door can Keep
  // it. It refuses as Keep does, and frees `overflow` either way.
  Answer<> LeaveOverflow(size_t bytes);
  // For a request that lasts long after its job's reply has gone.
  void Release();

 private:
  using Reservation = std::unique_ptr<MemoryPool::Reservation>;

  Task<Answer<>> ReserveInTransfers(const job::v1::Caller& caller, int64_t bytes);
  const MemoryPool::Owner& OwnerFor(const job::v1::Caller& caller);
  Answer<> RefuseUnless(const Reservation& reserved) const;

  ReplyPools* const pools_ = nullptr;
  const absl::Duration patience_;
  MemoryPool::Owner owner_;
  // In `output` for a job, and in `transfers` for a file or a poll.
  Reservation output_;
  Reservation reply_;
  Reservation overflow_;
  // The job's standard output is a report in JSON, which will be parsed.
  bool parses_output_ = false;
};

// The request's own, or else one that counts nothing.
ReplyMemory& ReplyMemoryOf(const Origin& origin);

// About how much memory a JSON text takes on its way through the pipeline, which keeps it parsed
// and in several copies.
size_t ParsedSize(std::string_view json);

}  // namespace tollbox::gateway
