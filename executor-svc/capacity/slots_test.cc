#include "executor-svc/capacity/slots.h"

#include <algorithm>
#include <deque>
#include <map>
#include <random>

#include "common/testing/support.h"

namespace tollbox::executor {
namespace {

using absl::StatusCode;

TEST(Slots, AWaitThatRunsOutIsRefused) {
  telemetry::Gauge in_use, queued;
  Slots slots({.slots = 1, .queue = 1}, in_use, queued);
  const Slots::Slot held = test::Must(SyncWait(slots.Acquire("a", absl::ZeroDuration(), {})));
  EXPECT_THAT(SyncWait(slots.Acquire("a", absl::ZeroDuration(), {})),
              test::FailsWith(StatusCode::kResourceExhausted, "cannot queue"));
  EXPECT_THAT(SyncWait(slots.Acquire("a", absl::Milliseconds(1), {})),
              test::FailsWith(StatusCode::kResourceExhausted, "in time"));
  EXPECT_EQ(queued.Value(), 0);
}

TEST(Slots, OneCallerCannotTakeThemAllAndWaitsBehindThoseWithFewer) {
  telemetry::Gauge in_use, queued;
  Slots slots({.slots = 3, .queue = 4, .slots_per_caller = 2, .queue_per_caller = 2}, in_use,
              queued);
  std::map<std::string, Slots::Slot> held;
  std::string answers;
  const auto ask = [&](const std::string& name) {
    Spawn(slots.Acquire(name.substr(0, 1), absl::InfiniteDuration(), {}),
          [&, name](absl::StatusOr<Slots::Slot> slot) {
            answers += (slot.ok() ? "+" : "-") + name;
            if (slot.ok()) held[name] = *std::move(slot);
          });
  };
  for (const char* name : {"a1", "a2", "a3", "a4", "a5", "b1", "c1"}) ask(name);
  EXPECT_EQ(std::exchange(answers, ""), "+a1+a2-a5+b1");
  held.extract("a1");
  EXPECT_EQ(std::exchange(answers, ""), "+c1");
  held.extract("b1");
  held.extract("c1");
  EXPECT_EQ(std::exchange(answers, ""), "+a3");
  while (!held.empty()) held.extract(held.begin());
  EXPECT_EQ(answers, "+a4");
  EXPECT_EQ(in_use.Value(), 0);
}

TEST(Slots, BehaveAsABoundedFirstInFirstOutQueue) {
  constexpr size_t kSlots = 3, kQueue = 4;
  std::mt19937 random(7);
  telemetry::Gauge in_use, queued;
  Slots slots({.slots = kSlots, .queue = kQueue}, in_use, queued);
  std::map<int, Slots::Slot> held;
  std::map<int, std::stop_source> stops;
  std::map<int, StatusCode> answers, expected;
  std::deque<int> waiting;

  const auto acquire = [&](int id) {
    if (held.size() < kSlots) {
      expected[id] = StatusCode::kOk;
    } else if (waiting.size() < kQueue) {
      waiting.push_back(id);
    } else {
      expected[id] = StatusCode::kResourceExhausted;
    }
    Spawn(slots.Acquire("a", absl::InfiniteDuration(), stops[id].get_token()),
          [&, id](absl::StatusOr<Slots::Slot> slot) {
            answers[id] = slot.status().code();
            if (slot.ok()) held[id] = *std::move(slot);
          });
  };
  const auto release = [&] {
    if (!waiting.empty()) {
      expected[waiting.front()] = StatusCode::kOk;
      waiting.pop_front();
    }
    held.extract(held.begin());
  };
  const auto cancel = [&](int id) {
    std::erase(waiting, id);
    expected[id] = StatusCode::kCancelled;
    stops[id].request_stop();
  };

  for (int step = 0; step < 1000 || !held.empty(); ++step) {
    const auto choice = random() % 6;
    if (choice < 3 && step < 1000) acquire(step);
    if (choice == 3 && !waiting.empty()) cancel(waiting[random() % waiting.size()]);
    if (choice > 3 && !held.empty()) release();
    ASSERT_EQ(answers, expected) << "step " << step;
    ASSERT_EQ(in_use.Value(), held.size());
    ASSERT_EQ(queued.Value(), waiting.size());
  }
}

}  // namespace
}  // namespace tollbox::executor
