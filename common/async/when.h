#pragma once

// Running tasks side by side. The tasks start in order in the caller's thread, share its trace, and
// have all finished when the call returns, so they may borrow the caller's locals. After their
// first suspension they may run in different threads at once. The caller goes on in the thread of
// the one that finishes last.

#include <atomic>
#include <coroutine>
#include <functional>
#include <optional>
#include <stop_token>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "common/async/task.h"

namespace tollbox {

// What stands for the result of a Task<T> in a tuple or a variant.
template <typename T>
using ResultOf = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

namespace task_internal {

// Starts the tasks, and resumes its awaiter when none is left.
class Join {
 public:
  explicit Join(std::vector<Task<>>& tasks) : tasks_(tasks), left_(tasks.size() + 1) {}

  bool await_ready() const { return false; }
  template <typename Promise>
  bool await_suspend(std::coroutine_handle<Promise> awaiter) {
    awaiter_ = awaiter;
    for (Task<>& task : tasks_) Start(Traced(task, awaiter.promise().trace));
    // This call counts as a task, so that the awaiter cannot resume while it is still starting
    // them.
    return --left_ > 0;
  }
  void await_resume() const {}

 private:
  static Task<> Traced(Task<>& task, std::string_view trace) {
    co_await SetTrace(trace);
    co_await task;
  }
  Detached Start(Task<> task) {
    co_await task;
    if (--left_ == 0) awaiter_.resume();
  }

  std::vector<Task<>>& tasks_;
  std::atomic<size_t> left_;
  std::coroutine_handle<> awaiter_;
};

template <typename T, typename Take>
Task<> Then(Task<T> task, Take take) {
  if constexpr (std::is_void_v<T>) {
    co_await task;
    take(std::monostate());
  } else {
    take(co_await task);
  }
}

template <typename T>
Task<> Store(Task<T> task, std::optional<ResultOf<T>>& slot) {
  return Then(std::move(task), [&slot](ResultOf<T> result) { slot.emplace(std::move(result)); });
}

}  // namespace task_internal

inline Task<> WhenAll(std::vector<Task<>> tasks) { co_await task_internal::Join(tasks); }

// Gives the results in the order of the tasks.
template <typename T>
Task<std::vector<T>> WhenAll(std::vector<Task<T>> tasks) {
  std::vector<std::optional<T>> slots(tasks.size());
  std::vector<Task<>> storing;
  storing.reserve(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    storing.push_back(task_internal::Store(std::move(tasks[i]), slots[i]));
  }
  co_await WhenAll(std::move(storing));
  std::vector<T> results;
  results.reserve(slots.size());
  for (std::optional<T>& slot : slots) results.push_back(*std::move(slot));
  co_return results;
}

//   auto [verdict, quote] = co_await WhenAll(Authorize(job), Price(job));
template <typename... T>
Task<std::tuple<ResultOf<T>...>> WhenAll(Task<T>... tasks) {
  std::tuple<std::optional<ResultOf<T>>...> slots;
  std::vector<Task<>> storing;
  std::apply(
      [&](auto&... slot) {
        (storing.push_back(task_internal::Store(std::move(tasks), slot)), ...);
      },
      slots);
  co_await WhenAll(std::move(storing));
  co_return std::apply(
      [](auto&... slot) { return std::tuple<ResultOf<T>...>(*std::move(slot)...); }, slots);
}

// Gives the result of the task that finishes first, at that task's index. It then requests `stop`
// and waits for the others, so each must end soon once it is asked to. Their results are dropped.
//
//   std::stop_source stop;
//   const auto first = co_await WhenAny(stop, done.Wait(stop.get_token()),
//                                       hung_up.Wait(stop.get_token()));
//   if (first.index() == 1) ...
template <typename... T>
Task<std::variant<ResultOf<T>...>> WhenAny(std::stop_source stop, Task<T>... tasks) {
  std::optional<std::variant<ResultOf<T>...>> first;
  std::atomic<bool> decided = false;
  const auto finish = [&](auto index, auto result) {
    if (decided.exchange(true)) return;
    first.emplace(index, std::move(result));
    stop.request_stop();
  };
  std::vector<Task<>> racing;
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    (racing.push_back(task_internal::Then(std::move(tasks),
                                          std::bind_front(finish, std::in_place_index<Index>))),
     ...);
  }(std::index_sequence_for<T...>());
  co_await WhenAll(std::move(racing));
  co_return *std::move(first);
}

}  // namespace tollbox
