#pragma once

#include <absl/status/status.h>

#include <coroutine>
#include <exception>
#include <optional>
#include <semaphore>
#include <string_view>
#include <utility>

namespace tollbox {

template <typename T>
class Task;

namespace task_internal {

struct PromiseBase {
  struct ResumeAwaiter {
    bool await_ready() noexcept { return false; }
    std::coroutine_handle<> await_suspend(std::coroutine_handle<>) noexcept { return awaiter; }
    void await_resume() noexcept {}
    std::coroutine_handle<> awaiter;
  };
  std::suspend_always initial_suspend() noexcept { return {}; }
  ResumeAwaiter final_suspend() noexcept { return {awaiter}; }
  // Errors are values here, so an exception that gets this far is a bug.
  void unhandled_exception() { std::terminate(); }
  std::coroutine_handle<> awaiter;
  std::string_view trace;
};

template <typename T>
struct Promise : PromiseBase {
  void return_value(T result) { value.emplace(std::move(result)); }
  T Take() { return std::move(*value); }
  std::optional<T> value;
};

template <>
struct Promise<void> : PromiseBase {
  void return_void() {}
  void Take() {}
};

struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

}  // namespace task_internal

// A coroutine that starts when it is awaited. It goes on in whichever thread finished the thing it
// waited for, so it must never block: hand blocking work to a WorkerPool. References that it was
// given must outlive it, which holds whenever the caller awaits it at once.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : task_internal::Promise<T> {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const noexcept { return false; }
  template <typename Awaiter>
  std::coroutine_handle<> await_suspend(std::coroutine_handle<Awaiter> awaiter) noexcept {
    handle_.promise().awaiter = awaiter;
    if constexpr (std::is_base_of_v<task_internal::PromiseBase, Awaiter>) {
      handle_.promise().trace = awaiter.promise().trace;
    }
    return handle_;
  }
  T await_resume() { return handle_.promise().Take(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}
  Handle handle_;
};

// A task's trace, a W3C `traceparent` or nothing, passes to each task that it awaits.
// `co_await SetTrace(text)` sets it, and the text must outlive the task.
struct SetTrace : std::suspend_always {
  explicit SetTrace(std::string_view text) : trace(text) {}
  template <typename Promise>
  bool await_suspend(std::coroutine_handle<Promise> task) const noexcept {
    task.promise().trace = trace;
    return false;
  }
  std::string_view trace;
};

// `co_await CurrentTrace()` gives it.
struct CurrentTrace : std::suspend_always {
  template <typename Promise>
  bool await_suspend(std::coroutine_handle<Promise> task) noexcept {
    trace = task.promise().trace;
    return false;
  }
  std::string_view await_resume() const noexcept { return trace; }
  std::string_view trace;
};

// Starts `task` in this thread, and lets it finish by itself.
inline task_internal::Detached Spawn(Task<> task) { co_await task; }

// Starts `task` in this thread, and gives its result to `done`.
template <typename T, typename Done>
task_internal::Detached Spawn(Task<T> task, Done done) {
  if constexpr (std::is_void_v<T>) {
    co_await task;
    done();
  } else {
    done(co_await task);
  }
}

// Blocks until `task` is done. For main(), tests and threads of their own.
template <typename T>
T SyncWait(Task<T> task) {
  auto done = std::make_shared<std::binary_semaphore>(0);
  task_internal::Promise<T> result;
  Spawn(std::move(task), [&, done]([[maybe_unused]] auto... value) {
    if constexpr (!std::is_void_v<T>) result.return_value(std::move(value)...);
    done->release();
  });
  done->acquire();
  return result.Take();
}

}  // namespace tollbox

// ABSL_RETURN_IF_ERROR and ABSL_ASSIGN_OR_RETURN, for coroutines.
#define CO_RETURN_IF_ERROR(expression)                                       \
  if (absl::Status failure = (expression); !failure.ok()) co_return failure; \
  static_assert(true)

#define CO_ASSIGN_OR_RETURN(target, ...) \
  CO_ASSIGN_OR_RETURN_VIA(CO_PASTE(status_or_, __LINE__), target, __VA_ARGS__)
#define CO_ASSIGN_OR_RETURN_VIA(name, target, ...) \
  auto name = (__VA_ARGS__);                       \
  if (!(name).ok()) co_return (name).status();     \
  target = *std::move(name)  // NOLINT(bugprone-macro-parentheses): it may be a declaration.
#define CO_PASTE(a, b) CO_PASTE_EXPANDED(a, b)
#define CO_PASTE_EXPANDED(a, b) a##b
