#pragma once

#include <absl/status/status.h>

#include <condition_variable>
#include <coroutine>
#include <deque>
#include <mutex>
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

  void Work(const std::stop_token& stop);

  const size_t max_queued_;
  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<std::coroutine_handle<>> queue_;
  std::vector<std::jthread> threads_;
};

}  // namespace tollbox
