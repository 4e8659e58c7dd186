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
  telemetry::Gauge in_use, queued, memory;
  Slots slots({.slots = 1, .queue = 1}, {in_use, queued, memory});
  const Slots::Grant held = test::Must(SyncWait(slots.Acquire({"a"}, absl::ZeroDuration(), {})));
  EXPECT_THAT(SyncWait(slots.Acquire({"a"}, absl::ZeroDuration(), {})),
              test::FailsWith(StatusCode::kResourceExhausted, "cannot queue"));
  EXPECT_THAT(SyncWait(slots.Acquire({"a"}, absl::Milliseconds(1), {})),
              test::FailsWith(StatusCode::kResourceExhausted, "in time"));
  EXPECT_EQ(queued.Value(), 0);
}

TEST(Slots, OneCallerCannotTakeThemAllAndWaitsBehindThoseWithFewer) {
  telemetry::Gauge in_use, queued, memory;
  Slots slots({.slots = 3, .queue = 4, .slots_per_caller = 2, .queue_per_caller = 2},
              {in_use, queued, memory});
  std::map<std::string, Slots::Grant> held;
  std::string answers;
  const auto ask = [&](const std::string& name) {
    Spawn(slots.Acquire({name.substr(0, 1)}, absl::InfiniteDuration(), {}),
          [&, name](absl::StatusOr<Slots::Grant> slot) {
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
  telemetry::Gauge in_use, queued, memory;
  Slots slots({.slots = kSlots, .queue = kQueue}, {in_use, queued, memory});
  std::map<int, Slots::Grant> held;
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
    Spawn(slots.Acquire({"a"}, absl::InfiniteDuration(), stops[id].get_token()),
          [&, id](absl::StatusOr<Slots::Grant> slot) {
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

// Each demand has a name, and `answers_` has "+name" for one granted and "-name" for one refused.
class MemoryAdmission : public testing::Test {
 protected:
  ~MemoryAdmission() override {
    while (!stops_.empty()) stops_.extract(stops_.begin()).mapped().request_stop();
    while (!held_.empty()) held_.extract(held_.begin());
  }

  void Ask(const std::string& name, int64_t bytes, bool session = false) {
    Spawn(
        slots_.Acquire({name, bytes, session}, absl::InfiniteDuration(), stops_[name].get_token()),
        [this, name](absl::StatusOr<Slots::Grant> grant) {
          answers_ += (grant.ok() ? "+" : "-") + name;
          if (grant.ok()) held_[name] = *std::move(grant);
        });
  }
  std::string Answers() { return std::exchange(answers_, ""); }

  telemetry::Gauge in_use_, queued_, memory_;
  Slots slots_{{.slots = 9, .queue = 9, .memory_bytes = 100, .jobs_only_bytes = 25},
               {in_use_, queued_, memory_}};
  std::map<std::string, std::stop_source> stops_;
  std::map<std::string, Slots::Grant> held_;
  std::string answers_;
};

TEST_F(MemoryAdmission, ALargeJobKeepsItsTurnUntilItLeaves) {
  Ask("a", 60);
  Ask("large", 70);
  Ask("small", 10);
  Ask("never", 101);
  EXPECT_EQ(Answers(), "+a-never");
  stops_["large"].request_stop();
  EXPECT_EQ(Answers(), "+small-large");

  Ask("b", 40);
  held_["a"].slot.reset();
  EXPECT_EQ(Answers(), "");
  held_["a"].memory.reset();
  EXPECT_EQ(Answers(), "+b");
}

TEST_F(MemoryAdmission, SessionsLeaveRoomForJobs) {
  Ask("huge", 76, /*session=*/true);
  for (const char* name : {"s1", "s2", "s3", "s4"}) Ask(name, 20, /*session=*/true);
  EXPECT_EQ(Answers(), "-huge+s1+s2+s3-s4");
  EXPECT_EQ(in_use_.Value(), 0);

  // One that must wait for a session to end holds up nobody.
  Ask("large", 50);
  Ask("job", 40);
  EXPECT_EQ(Answers(), "+job");
  held_.extract("job");
  held_.extract("s1");
  EXPECT_EQ(Answers(), "+large");
  Ask("s5", 15, /*session=*/true);
  EXPECT_EQ(Answers(), "");
  held_.extract("large");
  EXPECT_EQ(Answers(), "+s5");
}

TEST_F(MemoryAdmission, NeverGrantsMoreThanThereIsAndLosesNothing) {
  std::mt19937 random(13);
  for (int step = 0; step < 2000; ++step) {
    const auto choice = random() % 5;
    if (choice < 2)
      Ask(std::to_string(step), 1 + static_cast<int>(random() % 60), random() % 3 == 0);
    if (choice == 2) std::stop_source(stops_[std::to_string(step - random() % 9)]).request_stop();
    if (choice > 2 && !held_.empty()) held_.extract(held_.begin());
    int64_t all = 0, of_sessions = 0;
    for (const auto& [name, grant] : held_) {
      const Demand& demand = grant.memory.get_deleter().demand;
      all += demand.memory_bytes;
      if (demand.session) of_sessions += demand.memory_bytes;
    }
    ASSERT_TRUE(all <= 100 && of_sessions <= 75) << "step " << step;
    ASSERT_EQ(memory_.Value(), all) << "step " << step;
    ASSERT_TRUE(all > 0 || queued_.Value() == 0) << "step " << step;
  }
}

}  // namespace
}  // namespace tollbox::executor
