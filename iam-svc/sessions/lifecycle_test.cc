#include "iam-svc/sessions/lifecycle.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <vector>

namespace tollbox::iam::sessions {
namespace {

using enum v1::State;
using enum v1::SandboxState;

constexpr absl::Time kBirth = absl::FromUnixSeconds(1'800'000'000);

v1::Placement PlacementAt(int64_t epoch) {
  v1::Placement placement;
  placement.set_executor("executor");
  placement.set_instance(absl::StrCat("run ", epoch));
  placement.set_epoch(epoch);
  return placement;
}

Lifecycle ActiveForAnHour() {
  Lifecycle life;
  life.Admit(1, kBirth);
  life.Activate(PlacementAt(1), absl::Hours(1), kBirth);
  life.delivered = true;
  return life;
}

// One session's history, with events in any order and from any attempt.
class RandomHistory {
 public:
  // Unless `with_our_faults`, its executor never fails and its start is never tried again.
  RandomHistory(int seed, bool with_our_faults) : random_(seed), with_our_faults_(with_our_faults) {
    life_.Admit(1, now_);
  }

  void Step() {
    now_ += Below(4) == 0 ? absl::Seconds(Below(400)) : absl::ZeroDuration();
    const Lifecycle before = life_;
    const int64_t epoch = with_our_faults_ ? life_.epoch - 1 + Below(3) : 1;
    const bool names_epoch = ApplyAnyEvent(epoch);
    if (names_epoch && epoch != before.epoch) EXPECT_TRUE(life_ == before) << "the epoch was wrong";
    CheckChangeFrom(before);
    CheckMoney();
  }

  const Lifecycle& life() const { return life_; }

 private:
  int Below(int bound) { return static_cast<int>(random_() % bound); }

  // Returns whether the event must name the current epoch.
  bool ApplyAnyEvent(int64_t epoch) {
    const absl::Duration ttl = absl::Seconds(1 + Below(1800));
    const int choice = Below(24);
    if (choice < 2) {
      life_.Admit(epoch, now_);
    } else if (choice < 5) {
      if (const auto bought = life_.Extend(ttl, now_)) purchases_.push_back(*bought);
    } else if (choice < 6) {
      life_.End(Below(2) == 0 ? STATE_STOPPED : STATE_KILLED, now_);
    } else if (choice < 7) {
      life_.Lapse(now_);
    } else if (choice < 8) {
      life_.delivered |= life_.seen_at.has_value();
    } else if (choice < 9) {
      life_.Abandon(PlacementAt(epoch), now_);
    } else if (choice < 14) {
      if (const auto bought = life_.Activate(PlacementAt(epoch), ttl, now_)) purchases_ = {*bought};
    } else if (choice < 18 || !with_our_faults_) {
      life_.Observe(epoch, choice == 14 ? SANDBOX_STATE_ENDED : SANDBOX_STATE_ALIVE, now_);
    } else {
      life_.Observe(epoch, choice == 18 ? SANDBOX_STATE_LOST : SANDBOX_STATE_UNSPECIFIED, now_);
    }
    return choice >= 8;
  }

  void CheckChangeFrom(const Lifecycle& before) const {
    EXPECT_GE(life_.epoch, before.epoch);
    if (before.delivered || before.lost_at) EXPECT_EQ(life_.epoch, before.epoch);
    if (before.lost_at) EXPECT_EQ(life_.lost_at, before.lost_at) << "it was refunded twice";
    if (life_.closed || life_.lost_at) EXPECT_GT(life_.state, STATE_ACTIVE);
    if (life_.state == STATE_ACTIVE) EXPECT_EQ(life_.instance, PlacementAt(life_.epoch).instance());
    if (life_.epoch != before.epoch) return;
    if (before.state > STATE_ACTIVE) EXPECT_EQ(life_.state, before.state) << "an ending is final";
    if (before.closed) EXPECT_EQ(life_.lost_at, before.lost_at);
  }

  void CheckMoney() const {
    if (!with_our_faults_) EXPECT_FALSE(life_.lost_at) << "a caller caused a refund";
    if (!life_.lost_at) return;
    EXPECT_EQ(life_.lost_at, life_.seen_at);
    absl::Duration refunded, bought;
    for (const Purchase& purchase : purchases_) {
      refunded += purchase.UnusedAt(*life_.lost_at);
      bought += purchase.end - purchase.start;
    }
    EXPECT_LE(refunded, bought);
    EXPECT_LE(refunded, std::max(purchases_.back().end - *life_.lost_at, absl::ZeroDuration()));
  }

  std::mt19937 random_;
  const bool with_our_faults_;
  absl::Time now_ = kBirth;
  Lifecycle life_;
  std::vector<Purchase> purchases_;
};

TEST(SessionLifecycle, KeepsItsPromisesWhateverTheOrderOfEvents) {
  std::set<std::pair<v1::State, bool>> reached;
  for (int seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    RandomHistory history(seed, /*with_our_faults=*/seed % 3 != 0);
    for (int step = 0; step < 40; ++step) {
      history.Step();
      reached.emplace(history.life().state, history.life().lost_at.has_value());
    }
  }
  // Every state, and every ending both with a refund and without.
  EXPECT_EQ(reached.size(), 10);
}

TEST(SessionLifecycle, AnExecutorThatStaysSilentHasLostItAndMustStillCloseIt) {
  Lifecycle life = ActiveForAnHour();
  const auto observe = [&](int minute, v1::SandboxState sandbox) {
    life.Observe(1, sandbox, kBirth + absl::Minutes(minute));
    return life.state;
  };
  EXPECT_EQ(observe(10, SANDBOX_STATE_UNSPECIFIED), STATE_ACTIVE);
  EXPECT_EQ(observe(14, SANDBOX_STATE_ALIVE), STATE_ACTIVE);
  EXPECT_EQ(observe(16, SANDBOX_STATE_UNSPECIFIED), STATE_ACTIVE);
  EXPECT_EQ(observe(21, SANDBOX_STATE_UNSPECIFIED), STATE_LOST);
  EXPECT_EQ(observe(22, SANDBOX_STATE_ALIVE), STATE_LOST);
  EXPECT_EQ(life.lost_at, kBirth + absl::Minutes(14));
  EXPECT_EQ(life.Plan(), v1::SANDBOX_PLAN_CLOSE);
}

TEST(SessionLifecycle, AStopIsRefundedOnlyIfTheLossCameFirst) {
  for (const bool was_silent : {false, true}) {
    Lifecycle life = ActiveForAnHour();
    life.Observe(1, was_silent ? SANDBOX_STATE_UNSPECIFIED : SANDBOX_STATE_ALIVE, kBirth);
    life.End(STATE_STOPPED, kBirth);
    life.Observe(1, SANDBOX_STATE_UNSPECIFIED, kBirth);
    life.Observe(1, SANDBOX_STATE_LOST, kBirth);
    EXPECT_EQ(life.state, STATE_STOPPED);
    EXPECT_EQ(life.lost_at.has_value(), was_silent);
  }
}

}  // namespace
}  // namespace tollbox::iam::sessions
