#include "common/async/batcher.h"

#include <gmock/gmock.h>

#include <future>

namespace tollbox {
namespace {

using testing::ElementsAre;

TEST(Cork, FlushesInOrderWhenTheOutermostEnds) {
  std::string flushed;
  Cork::Defer([&] { flushed += "a"; });
  {
    const Cork outer;
    {
      const Cork inner;
      Cork::Defer([&] { flushed += "b"; });
    }
    Cork::Defer([&] { Cork::Defer([&] { flushed += "c"; }); });
    std::jthread([&] { Cork::Defer([&] { flushed += "!"; }); }).join();
    EXPECT_EQ(flushed, "a!");
  }
  EXPECT_EQ(flushed, "a!bc");
}

// Doubles numbers. A zero keeps the thread busy until the test lets go, and a negative one fails.
class BatcherTest : public testing::Test {
 protected:
  std::vector<std::string> SubmitWhileBusy(const std::vector<int>& numbers, BatchBounds bounds) {
    std::vector<std::string> answers(numbers.size());
    Batcher<int, int> batcher(std::bind_front(&BatcherTest::Double, this), bounds);
    Spawn(batcher.Submit(0), [](const absl::StatusOr<int>&) {});
    busy_.get_future().wait();
    for (size_t i = 0; i < numbers.size(); ++i) {
      Spawn(batcher.Submit(numbers[i]), [&answers, i](const absl::StatusOr<int>& answer) {
        answers[i] = answer.ok() ? std::to_string(*answer) : answer.status().message();
      });
    }
    go_.set_value();
    while (absl::IsResourceExhausted(SyncWait(batcher.Submit(100)).status())) continue;
    return answers;
  }

  absl::StatusOr<std::vector<int>> Double(std::span<const int> numbers) {
    std::vector<int> doubled;
    for (const int number : numbers) {
      if (number == 0) {
        busy_.set_value();
        go_.get_future().wait();
      }
      if (number == -1) return absl::InternalError("cannot");
      if (number == -2) return absl::UnavailableError("unknown");
      doubled.push_back(2 * number);
    }
    const auto size = std::ranges::count_if(numbers, [](int number) { return number % 100 != 0; });
    if (size > 0) sizes_.push_back(size);
    return doubled;
  }

  std::promise<void> busy_, go_;
  std::vector<ptrdiff_t> sizes_;
};

TEST_F(BatcherTest, WhatWaitsSharesATurnWithinTheBounds) {
  EXPECT_THAT(SubmitWhileBusy({1, 2, 3, 4, 5, 6}, {.queued_items = 5, .batch_items = 3}),
              ElementsAre("2", "4", "6", "8", "10", "the work queue is full"));
  EXPECT_THAT(sizes_, ElementsAre(3, 2));
}

TEST_F(BatcherTest, AnItemThatCannotBeDoneFailsAlone) {
  EXPECT_THAT(SubmitWhileBusy({1, -1, 3}, {}), ElementsAre("2", "cannot", "6"));
}

TEST_F(BatcherTest, WorkWhoseFateIsUnknownIsNotRepeated) {
  EXPECT_THAT(SubmitWhileBusy({1, -2}, {}), ElementsAre("unknown", "unknown"));
  EXPECT_THAT(sizes_, ElementsAre());
}

}  // namespace
}  // namespace tollbox
