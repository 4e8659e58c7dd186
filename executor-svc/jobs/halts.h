#pragma once

#include <absl/synchronization/mutex.h>

#include <functional>
#include <list>
#include <stop_token>
#include <string>
#include <string_view>

namespace tollbox::executor {

// The jobs that are here, so that one can be stopped by its id. Thread-safe.
class Halts {
 public:
  // One job, from its arrival to its end.
  class Entry {
   public:
    Entry(Halts& halts, std::string job_id, const std::stop_token& abandoned);
    Entry(const Entry&) = delete;
    ~Entry();

    // Stops if the job is abandoned, or is halted before Start. It is to have no outcome.
    std::stop_token cancelled() const { return cancel_.get_token(); }
    // Stops if it is killed after Start. That is its outcome.
    std::stop_token killed() const { return kill_.get_token(); }
    // Call this before its code starts, and then look at cancelled().
    void Start();

   private:
    friend class Halts;
    enum class State { kWaiting, kWithdrawn, kStarted };

    Halts& halts_;
    const std::string job_id_;
    std::stop_source cancel_;
    std::stop_source kill_;
    // The table's mutex guards these two.
    State state_ = State::kWaiting;
    std::list<Entry*>::iterator place_;
    const std::stop_callback<std::function<void()>> on_abandoned_;
  };

  // Withdraws every attempt at the job that has not started, and with `kill` ends the others.
  void Halt(std::string_view job_id, bool kill);

 private:
  absl::Mutex mutex_;
  std::list<Entry*> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::executor
