#include "common/async/worker_pool.h"

namespace tollbox {

WorkerPool::WorkerPool(int threads, size_t max_queued) : max_queued_(max_queued) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this] {
      while (const std::coroutine_handle<> task = Take()) task.resume();
    });
  }
}

WorkerPool::~WorkerPool() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
  changed_.SignalAll();
}

bool WorkerPool::Hop::await_suspend(std::coroutine_handle<> task) {
  const absl::MutexLock lock(pool.mutex_);
  if (pool.queue_.size() >= pool.max_queued_) return false;
  accepted = true;
  pool.queue_.push_back(task);
  pool.changed_.Signal();
  return true;
}

std::coroutine_handle<> WorkerPool::Take() {
  const absl::MutexLock lock(mutex_);
  while (queue_.empty() && !stopping_) changed_.Wait(&mutex_);
  if (queue_.empty()) return nullptr;
  const std::coroutine_handle<> task = queue_.front();
  queue_.pop_front();
  return task;
}

}  // namespace tollbox
