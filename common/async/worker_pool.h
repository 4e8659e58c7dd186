#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>

#include <coroutine>
#include <deque>
#include <thread>
#include <type_traits>
#include <vector>

#include "common/async/task.h"

namespace tollbox {

// Threads for blocking work, behind a bounded queue. The destructor finishes what is queued.
class WorkerPool {
 public:
  WorkerPool(int threads, size_t max_queued);
  ~WorkerPool();

  // Runs `work`, which returns a Status or a StatusOr, and goes on in the worker's thread.
  // ResourceExhausted: the queue is full, and `work` was not called.
  template <typename Work>
  Task<std::invoke_result_t<Work>> Run(Work work) {
    if (!co_await Hop{*this}) co_return absl::ResourceExhaustedError("the work queue is full");
    co_return work();
  }

 private:
  struct Hop {
    bool await_ready() const { return false; }
    bool await_suspend(std::coroutine_handle<> task);
    bool await_resume() const { return accepted; }
    WorkerPool& pool;
    bool accepted = false;
  };

  // Null once it must stop, and nothing is left.
  std::coroutine_handle<> Take();

  const size_t max_queued_;
  absl::Mutex mutex_;
  absl::CondVar changed_;
  std::deque<std::coroutine_handle<>> queue_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace tollbox
