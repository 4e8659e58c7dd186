#pragma once

#include <absl/time/time.h>

#include <chrono>

namespace tollbox::executor {

// Time since it was made. Unlike absl::Now, it does not jump when the host's clock is set.
class Stopwatch {
 public:
  absl::Duration Elapsed() const {
    return absl::FromChrono(std::chrono::steady_clock::now() - start_);
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tollbox::executor
