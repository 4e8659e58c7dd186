#include "executor-svc/tools/pure.h"

#include <re2/re2.h>

#include <ctime>

namespace tollbox::executor::tools {
namespace {

constexpr absl::Duration kMaxCpuTime = absl::Seconds(1);
constexpr size_t kMaxSearchSteps = 100'000'000;

absl::Duration ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::DurationFromTimespec(time);
}

}  // namespace

absl::Status CheckOutputSize(size_t bytes) {
  if (bytes <= kMaxOutputBytes) return absl::OkStatus();
  return Fail("The output would be over ", kMaxOutputBytes >> 20, " MiB. Ask for less at a time.");
}

absl::Status CheckSearchCost(const re2::RE2& pattern, size_t text_bytes) {
  // Each step copies the groups' places.
  const size_t steps_per_byte =
      static_cast<size_t>(pattern.ProgramSize()) * (1 + pattern.NumberOfCapturingGroups() / 16);
  const size_t most = kMaxSearchSteps / steps_per_byte;
  if (text_bytes <= most) return absl::OkStatus();
  return Fail("A pattern of this size can search at most ", most,
              " bytes. Simplify it, or send shorter text.");
}

CpuBudget::CpuBudget() : start_(ThreadCpuTime()) {}

absl::Status CpuBudget::Check() {
  // The wall clock is far cheaper to read, and is never behind.
  spent_ = spent_ || (wall_.Elapsed() > kMaxCpuTime && ThreadCpuTime() - start_ > kMaxCpuTime);
  if (!spent_) return absl::OkStatus();
  return Fail("This needs over ", absl::FormatDuration(kMaxCpuTime),
              " of processor time. Send less at a time, or use a sandbox.");
}

}  // namespace tollbox::executor::tools
