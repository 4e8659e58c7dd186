#include <gtest/gtest.h>

#include <latch>

#include "common/async/latch.h"
#include "common/async/periodic.h"
#include "common/async/task.h"
#include "common/async/worker_pool.h"

namespace tollbox {
namespace {

Task<absl::StatusOr<int>> Half(int number) {
  co_await Sleep(absl::Microseconds(1));
  if (number % 2 != 0) co_return absl::InvalidArgumentError("odd");
  co_return number / 2;
}

Task<absl::StatusOr<int>> Quarter(int number) {
  CO_ASSIGN_OR_RETURN(const int half, co_await Half(number));
  co_return co_await Half(half);
}

TEST(Task, PassesValuesAndErrors) {
  EXPECT_EQ(SyncWait(Quarter(12)).value(), 3);
  EXPECT_EQ(SyncWait(Quarter(3)).status().message(), "odd");
}

TEST(Latch, SaysWhetherItWasSetInTime) {
  const Latch latch;
  EXPECT_FALSE(SyncWait(latch.WaitFor(absl::Milliseconds(1))));
  const std::jthread setter([latch] { latch.Set(); });
  EXPECT_TRUE(SyncWait(latch.WaitFor(absl::Minutes(1))));
}

TEST(Latch, ResumesOnceWhenSetRacesTheTimeout) {
  constexpr int kRounds = 2000;
  std::latch finished(kRounds);
  std::atomic<int> resumed = 0;
  for (int round = 0; round < kRounds; ++round) {
    const Latch latch;
    Spawn(latch.WaitFor(absl::ZeroDuration()), [&](bool) {
      ++resumed;
      finished.count_down();
    });
    latch.Set();
  }
  finished.wait();
  EXPECT_EQ(resumed, kRounds);
}

TEST(WorkerPool, RefusesWorkPastItsQueueAndFinishesTheRest) {
  std::latch started(1);
  std::latch release(1);
  std::atomic<int> finished = 0;
  const auto count = [&](const absl::Status& status) { finished += status.ok() ? 1 : 0; };
  {
    WorkerPool pool(1, 1);
    Spawn(pool.Run([&] {
      started.count_down();
      release.wait();
      return absl::OkStatus();
    }),
          count);
    started.wait();
    Spawn(pool.Run(absl::OkStatus), count);
    EXPECT_TRUE(absl::IsResourceExhausted(SyncWait(pool.Run(absl::OkStatus))));
    release.count_down();
  }
  EXPECT_EQ(finished, 2);
}

TEST(Periodic, StepsAgainWhenWoken) {
  std::counting_semaphore<> steps(0);
  Periodic periodic([&] {
    steps.release();
    return absl::InfiniteDuration();
  });
  steps.acquire();
  periodic.Wake();
  EXPECT_TRUE(steps.try_acquire_for(std::chrono::minutes(1)));
}

}  // namespace
}  // namespace tollbox
