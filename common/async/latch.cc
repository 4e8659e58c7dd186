#include "common/async/latch.h"

#include <chrono>
#include <condition_variable>
#include <coroutine>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace tollbox {
namespace {

// A suspended coroutine, which the latch and the timer race to resume.
class Waiter {
 public:
  explicit Waiter(std::coroutine_handle<> task) : task_(task) {}
  bool waiting() const { return !taken_; }
  void Resume() {
    if (!taken_.exchange(true)) task_.resume();
  }

 private:
  std::coroutine_handle<> task_;
  std::atomic<bool> taken_ = false;
};

class Timer {
 public:
  // Never destroyed: a coroutine may still be asleep when the process exits.
  static Timer& Instance() {
    static Timer* const timer = new Timer;
    return *timer;
  }

  void ResumeAfter(absl::Duration delay, std::shared_ptr<Waiter> waiter) {
    const std::scoped_lock lock(mutex_);
    const auto entry = due_.emplace(Clock::now() + ToChronoNanoseconds(delay), std::move(waiter));
    if (entry == due_.begin()) changed_.notify_one();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Timer() {
    std::thread([this] { Run(); }).detach();
  }

  [[noreturn]] void Run() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return !due_.empty(); });
      if (const Clock::time_point next = due_.begin()->first; next > Clock::now()) {
        changed_.wait_until(lock, next);
        continue;
      }
      const std::shared_ptr<Waiter> waiter = std::move(due_.extract(due_.begin()).mapped());
      lock.unlock();
      waiter->Resume();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<Clock::time_point, std::shared_ptr<Waiter>> due_;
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
    const absl::Duration delay = timeout;
    auto waiter = std::make_shared<Waiter>(task);
    {
      const std::scoped_lock lock(latch->mutex);
      if (latch->set) return false;
      std::erase_if(latch->waiters, [](const auto& old) { return !old->waiting(); });
      latch->waiters.push_back(waiter);
    }
    if (delay != absl::InfiniteDuration()) Timer::Instance().ResumeAfter(delay, std::move(waiter));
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
  for (const auto& waiter : waiters) waiter->Resume();
}

bool Latch::IsSet() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->set;
}

Task<> Latch::Wait() const { return Discard(WaitFor(absl::InfiniteDuration())); }

Task<bool> Latch::WaitFor(absl::Duration timeout) const { return WaitOn(state_, timeout); }

Task<> Sleep(absl::Duration duration) { return Discard(Latch().WaitFor(duration)); }

}  // namespace tollbox
