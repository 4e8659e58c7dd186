#include "common/async/latch.h"

#include <chrono>
#include <condition_variable>
#include <coroutine>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

namespace tollbox {
namespace {

using Clock = std::chrono::steady_clock;

// A suspended coroutine, which the latch and the timer race to resume.
class Waiter {
 public:
  Waiter(std::coroutine_handle<> task, absl::Duration timeout)
      : task_(task),
        due_(timeout == absl::InfiniteDuration() ? Clock::time_point::max()
                                                 : Clock::now() + ToChronoNanoseconds(timeout)) {}
  bool waiting() const { return !taken_; }
  bool timed() const { return due_ != Clock::time_point::max(); }
  Clock::time_point due() const { return due_; }
  void Resume() {
    if (!taken_.exchange(true)) task_.resume();
  }

 private:
  std::coroutine_handle<> task_;
  const Clock::time_point due_;
  std::atomic<bool> taken_ = false;
};

class Timer {
 public:
  // Never destroyed: a coroutine may still be asleep when the process exits.
  static Timer& Instance() {
    static Timer* const timer = new Timer;
    return *timer;
  }

  void Add(const std::shared_ptr<Waiter>& waiter) {
    const std::scoped_lock lock(mutex_);
    waiters_.insert(waiter);
    // Most waits end early, so the thread is left asleep for as long as it safely can be.
    if (waiter->due() >= wakes_at_) return;
    wakes_at_ = waiter->due();
    changed_.notify_one();
  }

  void Remove(const std::shared_ptr<Waiter>& waiter) {
    const std::scoped_lock lock(mutex_);
    waiters_.erase(waiter);
  }

 private:
  struct Sooner {
    bool operator()(const std::shared_ptr<Waiter>& a, const std::shared_ptr<Waiter>& b) const {
      return std::pair(a->due(), a.get()) < std::pair(b->due(), b.get());
    }
  };

  Timer() {
    std::thread([this] { Run(); }).detach();
  }

  [[noreturn]] void Run() {
    std::unique_lock lock(mutex_);
    for (;;) {
      const Clock::time_point now = Clock::now();
      if (wakes_at_ <= now) {
        wakes_at_ = waiters_.empty() ? now + std::chrono::hours(1) : (*waiters_.begin())->due();
      }
      if (wakes_at_ > now) {
        changed_.wait_until(lock, Clock::time_point(wakes_at_));
        continue;
      }
      const std::shared_ptr<Waiter> waiter = std::move(waiters_.extract(waiters_.begin()).value());
      lock.unlock();
      waiter->Resume();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::shared_ptr<Waiter>, Sooner> waiters_;
  // No waiter is due before this.
  Clock::time_point wakes_at_;
};

}  // namespace

struct Latch::State {
  std::mutex mutex;
  bool set = false;
  std::vector<std::shared_ptr<Waiter>> waiters;
};

namespace {

struct SetOrTimeout {
  bool await_ready() const { return false; }
  bool await_suspend(std::coroutine_handle<> task) const {
    // Once the waiter is published this awaiter may be gone, so only copies are used.
    const std::shared_ptr<Latch::State> latch = state;
    const auto waiter = std::make_shared<Waiter>(task, timeout);
    const std::scoped_lock lock(latch->mutex);
    if (latch->set) return false;
    std::erase_if(latch->waiters, [](const auto& old) { return !old->waiting(); });
    latch->waiters.push_back(waiter);
    if (waiter->timed()) Timer::Instance().Add(waiter);
    return true;
  }
  void await_resume() const {}

  std::shared_ptr<Latch::State> state;
  absl::Duration timeout;
};

Task<bool> WaitOn(std::shared_ptr<Latch::State> state, absl::Duration timeout) {
  co_await SetOrTimeout{state, timeout};
  const std::scoped_lock lock(state->mutex);
  co_return state->set;
}

Task<> Discard(Task<bool> task) { co_await task; }

}  // namespace

Latch::Latch() : state_(std::make_shared<State>()) {}

void Latch::Set() const {
  std::vector<std::shared_ptr<Waiter>> waiters;
  {
    const std::scoped_lock lock(state_->mutex);
    state_->set = true;
    waiters.swap(state_->waiters);
  }
  for (const auto& waiter : waiters) {
    if (waiter->timed()) Timer::Instance().Remove(waiter);
    waiter->Resume();
  }
}

bool Latch::IsSet() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->set;
}

Task<> Latch::Wait() const { return Discard(WaitFor(absl::InfiniteDuration())); }

Task<bool> Latch::WaitFor(absl::Duration timeout) const { return WaitOn(state_, timeout); }

Task<> Sleep(absl::Duration duration) { return Discard(Latch().WaitFor(duration)); }

}  // namespace tollbox
