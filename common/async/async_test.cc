#include <gtest/gtest.h>

#include <latch>

#include "common/async/latch.h"
#include "common/async/periodic.h"
#include "common/async/scope.h"
#include "common/async/task.h"
#include "common/async/when.h"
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

TEST(Latch, ResumesOnceWhenAStopRacesTheTimeoutAndTheSet) {
  for (int round = 0; round < 500; ++round) {
    const Latch latch;
    std::stop_source stop;
    const std::jthread stopper([&] { stop.request_stop(); });
    const std::jthread setter([&] { latch.Set(); });
    const bool set = SyncWait(latch.WaitFor(absl::Microseconds(round), stop.get_token()));
    EXPECT_TRUE(!set || latch.IsSet());
  }
}

Task<> SetAfter(Latch first, Latch second) {
  co_await first.Wait();
  co_await Sleep(absl::Milliseconds(1));
  second.Set();
}

Task<> SetAtOnce(Latch latch) {
  latch.Set();
  co_return;
}

TEST(WhenAll, RunsTasksSideBySideAndWaitsForTheLast) {
  const Latch first;
  const Latch last;
  const auto [waited, half, set] =
      SyncWait(WhenAll(SetAfter(first, last), Half(8), SetAtOnce(first)));
  EXPECT_EQ(half.value(), 4);
  EXPECT_TRUE(last.IsSet());
}

TEST(WhenAll, KeepsTheOrderOfAnyNumberOfTasks) {
  for (const int count : {0, 1, 1000}) {
    std::vector<Task<absl::StatusOr<int>>> tasks;
    std::vector<absl::StatusOr<int>> halves;
    for (int i = 0; i < count; ++i) {
      tasks.push_back(Half(2 * i));
      halves.emplace_back(i);
    }
    EXPECT_EQ(SyncWait(WhenAll(std::move(tasks))), halves);
  }
}

Task<std::string> ReadTrace() { co_return std::string(co_await CurrentTrace()); }

Task<std::string> TraceOfAChild() {
  co_await SetTrace("parent");
  co_return std::get<0>(co_await WhenAll(ReadTrace()));
}

TEST(WhenAll, PassesTheTraceOn) { EXPECT_EQ(SyncWait(TraceOfAChild()), "parent"); }

Task<> TidyUpWhenStopped(std::stop_token stop, bool& tidied) {
  co_await Latch().Wait(std::move(stop));
  co_await Sleep(absl::Milliseconds(1));
  tidied = true;
}

TEST(WhenAny, GivesTheFirstResultOnceTheOthersHaveStopped) {
  const std::stop_source stop;
  bool tidied = false;
  const auto first = SyncWait(WhenAny(stop, TidyUpWhenStopped(stop.get_token(), tidied), Half(8),
                                      Sleep(absl::Hours(1), stop.get_token())));
  EXPECT_EQ(std::get<1>(first).value(), 4);
  EXPECT_TRUE(tidied);
}

TEST(WhenAny, StopsTasksThatStartAfterTheWinnerHasFinished) {
  const std::stop_source stop;
  EXPECT_EQ(SyncWait(WhenAny(stop, SetAtOnce(Latch()), Latch().Wait(stop.get_token()))).index(), 0);
}

TEST(Scope, OutlivesItsTasks) {
  const Latch first;
  const Latch last;
  {
    Scope scope;
    scope.Spawn(SetAfter(first, last));
    EXPECT_FALSE(scope.Drain(absl::ZeroDuration()));
    first.Set();
  }
  EXPECT_TRUE(last.IsSet());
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
