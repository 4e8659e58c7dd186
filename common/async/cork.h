#pragma once

#include <functional>

namespace tollbox {

// Gathers what a burst of work has to send. A thread that is about to resume many coroutines holds
// a Cork meanwhile, so that their calls, replies and log lines leave together, with no timer.
// Under one, never wait for what was deferred, and never co_await: it belongs to the thread.
class Cork {
 public:
  Cork();
  Cork(const Cork&) = delete;
  ~Cork();

  // Calls `flush` when this thread's outermost Cork ends, or at once if it has none.
  static void Defer(std::function<void()> flush);
};

}  // namespace tollbox
