#include "common/async/worker_pool.h"

namespace tollbox {

WorkerPool::WorkerPool(int threads, size_t max_queued) : max_queued_(max_queued) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  }
}

WorkerPool::~WorkerPool() = default;

bool WorkerPool::Hop::await_suspend(std::coroutine_handle<> task) {
  const std::scoped_lock lock(pool.mutex_);
  if (pool.queue_.size() >= pool.max_queued_) return false;
  accepted = true;
  pool.queue_.push_back(task);
  pool.queued_.notify_one();
  return true;
}

void WorkerPool::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [this] { return !queue_.empty(); })) {
    const std::coroutine_handle<> task = queue_.front();
    queue_.pop_front();
    lock.unlock();
    task.resume();
    lock.lock();
  }
}

}  // namespace tollbox
