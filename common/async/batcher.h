#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <coroutine>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "common/async/cork.h"
#include "common/async/task.h"

namespace tollbox {

struct BatchBounds {
  size_t queued_items = 4096;
  size_t queued_bytes = 256 << 20;
  // A batch ends at either of these, so that it never keeps a lock for long.
  size_t batch_items = 256;
  size_t batch_bytes = 8 << 20;
};

// Group commit: a bounded queue before one thread that does blocking work for many callers at once.
// A lone item is taken at once, and those that arrive meanwhile share the next turn. Thread-safe.
template <typename Item, typename Result>
class Batcher {
 public:
  // Does all of the items or none, and gives a result for each. After Internal they are tried one
  // by one, so that an item which cannot be done fails alone.
  using Work = std::function<absl::StatusOr<std::vector<Result>>(std::span<const Item>)>;

  // `watch_queue` is told each new length of the queue.
  explicit Batcher(
      Work work, BatchBounds bounds = {}, std::function<void(size_t)> watch_queue = [](size_t) {})
      : work_(std::move(work)), bounds_(bounds), watch_queue_(std::move(watch_queue)) {}

  // Finishes what is queued.
  ~Batcher() {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
    filled_->Signal();
  }

  // Goes on in the batcher's thread. ResourceExhausted: the queue is full, and nothing was done.
  Task<absl::StatusOr<Result>> Submit(Item item, size_t bytes = 0) {
    Turn turn{*this, std::move(item), bytes};
    if (!co_await turn) co_return absl::ResourceExhaustedError("the work queue is full");
    co_return std::move(turn.result);
  }

 private:
  struct Turn {
    bool await_ready() const { return false; }
    bool await_suspend(std::coroutine_handle<> waiting) { return batcher.Enqueue(*this, waiting); }
    bool await_resume() const { return task != nullptr; }

    Batcher& batcher;
    Item item;
    size_t bytes;
    std::coroutine_handle<> task = nullptr;
    absl::StatusOr<Result> result{};
  };

  bool Enqueue(Turn& turn, std::coroutine_handle<> task) {
    absl::ReleasableMutexLock lock(mutex_);
    if (queue_.size() >= bounds_.queued_items || queued_bytes_ >= bounds_.queued_bytes) {
      return false;
    }
    turn.task = task;
    queue_.push_back(&turn);
    queued_bytes_ += turn.bytes;
    watch_queue_(queue_.size());
    // Once the lock is gone the item may be done, and this batcher destroyed.
    auto wake = [filled = filled_] { filled->Signal(); };
    lock.Release();
    Cork::Defer(std::move(wake));
    return true;
  }

  // Empty once it must stop, and nothing is left.
  std::vector<Turn*> Take() {
    const absl::MutexLock lock(mutex_);
    while (queue_.empty() && !stopping_) filled_->Wait(&mutex_);
    std::vector<Turn*> batch;
    size_t bytes = 0;
    while (!queue_.empty() && batch.size() < bounds_.batch_items && bytes < bounds_.batch_bytes) {
      bytes += batch.emplace_back(queue_.front())->bytes;
      queue_.pop_front();
    }
    queued_bytes_ -= bytes;
    watch_queue_(queue_.size());
    return batch;
  }

  void Do(std::span<Turn* const> turns, std::span<const Item> items) const {
    absl::StatusOr<std::vector<Result>> results = work_(items);
    for (size_t i = 0; i < turns.size(); ++i) {
      if (results.ok()) {
        turns[i]->result.emplace(std::move(results->at(i)));
      } else if (absl::IsInternal(results.status()) && turns.size() > 1) {
        Do(turns.subspan(i, 1), items.subspan(i, 1));
      } else {
        turns[i]->result = results.status();
      }
    }
  }

  void Run() {
    for (std::vector<Turn*> batch; !(batch = Take()).empty();) {
      std::vector<Item> items;
      items.reserve(batch.size());
      for (Turn* turn : batch) items.push_back(std::move(turn->item));
      Do(batch, items);
      const Cork cork;
      for (const Turn* turn : batch) turn->task.resume();
    }
  }

  const Work work_;
  const BatchBounds bounds_;
  const std::function<void(size_t)> watch_queue_;
  absl::Mutex mutex_;
  const std::shared_ptr<absl::CondVar> filled_ = std::make_shared<absl::CondVar>();
  std::deque<Turn*> queue_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_{[this] { Run(); }};
};

// A failure of the whole, such as a batch or a transaction, or else its part's own result.
template <typename T>
absl::StatusOr<T> Flatten(absl::StatusOr<absl::StatusOr<T>> result) {
  if (!result.ok()) return result.status();
  return *std::move(result);
}

}  // namespace tollbox
