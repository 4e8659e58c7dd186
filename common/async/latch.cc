#include "common/async/latch.h"

#include <absl/synchronization/mutex.h>

#include <chrono>
#include <coroutine>
#include <set>
#include <thread>
#include <vector>

namespace tollbox {
namespace {

using Clock = std::chrono::steady_clock;

// One wait, which the latch, the timer and a stop request race to end.
class Waiter {
 public:
  explicit Waiter(absl::Duration timeout)
      : due_(timeout == absl::InfiniteDuration() ? Clock::time_point::max()
                                                 : Clock::now() + ToChronoNanoseconds(timeout)) {}
  bool woken() const { return phase_ == Phase::kWoken; }
  bool timed() const { return due_ != Clock::time_point::max(); }
  Clock::time_point due() const { return due_; }

  void Wake() {
    if (phase_.exchange(Phase::kWoken) == Phase::kSuspended) task_.resume();
  }

  bool await_ready() const { return woken(); }
  bool await_suspend(std::coroutine_handle<> task) {
    task_ = task;
    Phase expected = Phase::kStarting;
    return phase_.compare_exchange_strong(expected, Phase::kSuspended);
  }
  void await_resume() const {}

 private:
  enum class Phase { kStarting, kSuspended, kWoken };

  const Clock::time_point due_;
  std::coroutine_handle<> task_;
  std::atomic<Phase> phase_ = Phase::kStarting;
};

class Timer {
 public:
  // Never destroyed: a coroutine may still be asleep when the process exits.
  static Timer& Instance() {
    static Timer* const timer = new Timer;
    return *timer;
  }

  void Add(const std::shared_ptr<Waiter>& waiter) {
    const absl::MutexLock lock(mutex_);
    waiters_.insert(waiter);
    // Most waits end early, so the thread is left asleep for as long as it safely can be.
    if (waiter->due() >= wakes_at_) return;
    wakes_at_ = waiter->due();
    changed_.Signal();
  }

  void Remove(const std::shared_ptr<Waiter>& waiter) {
    const absl::MutexLock lock(mutex_);
    waiters_.erase(waiter);
  }

 private:
  struct Sooner {
    bool operator()(const std::shared_ptr<Waiter>& a, const std::shared_ptr<Waiter>& b) const {
      return std::pair(a->due(), a.get()) < std::pair(b->due(), b.get());
    }
  };

  Timer() {
    std::thread([this] {
      for (;;) NextDue()->Wake();
    }).detach();
  }

  std::shared_ptr<Waiter> NextDue() {
    const absl::MutexLock lock(mutex_);
    for (;;) {
      const Clock::time_point now = Clock::now();
      if (wakes_at_ <= now) {
        wakes_at_ = waiters_.empty() ? now + std::chrono::hours(1) : (*waiters_.begin())->due();
      }
      if (wakes_at_ <= now) return std::move(waiters_.extract(waiters_.begin()).value());
      changed_.WaitWithTimeout(&mutex_, absl::FromChrono(wakes_at_ - now));
    }
  }

  absl::Mutex mutex_;
  absl::CondVar changed_;
  std::set<std::shared_ptr<Waiter>, Sooner> waiters_ ABSL_GUARDED_BY(mutex_);
  // No waiter is due before this.
  Clock::time_point wakes_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

struct Latch::State {
  // False if it is set already.
  bool Enlist(const std::shared_ptr<Waiter>& waiter) {
    const absl::MutexLock lock(mutex);
    if (set) return false;
    std::erase_if(waiters, [](const auto& old) { return old->woken(); });
    waiters.push_back(waiter);
    return true;
  }

  std::atomic<bool> set = false;
  absl::Mutex mutex;
  std::vector<std::shared_ptr<Waiter>> waiters ABSL_GUARDED_BY(mutex);
};

namespace {

Task<bool> WaitOn(std::shared_ptr<Latch::State> state, absl::Duration timeout,
                  std::stop_token stop) {
  const auto waiter = std::make_shared<Waiter>(timeout);
  if (!state->Enlist(waiter)) co_return true;
  if (waiter->timed()) Timer::Instance().Add(waiter);
  {
    const std::stop_callback on_stop(std::move(stop), [&waiting = *waiter] { waiting.Wake(); });
    co_await *waiter;
  }
  if (waiter->timed()) Timer::Instance().Remove(waiter);
  co_return state->set;
}

Task<> Discard(Task<bool> task) { co_await task; }

}  // namespace

Latch::Latch() : state_(std::make_shared<State>()) {}

void Latch::Set() const {
  std::vector<std::shared_ptr<Waiter>> waiters;
  {
    const absl::MutexLock lock(state_->mutex);
    state_->set = true;
    waiters.swap(state_->waiters);
  }
  for (const auto& waiter : waiters) waiter->Wake();
}

bool Latch::IsSet() const { return state_->set; }

Task<> Latch::Wait(std::stop_token stop) const {
  return Discard(WaitFor(absl::InfiniteDuration(), std::move(stop)));
}

Task<bool> Latch::WaitFor(absl::Duration timeout, std::stop_token stop) const {
  return WaitOn(state_, timeout, std::move(stop));
}

Task<> Sleep(absl::Duration duration, std::stop_token stop) {
  return Discard(Latch().WaitFor(duration, std::move(stop)));
}

}  // namespace tollbox
