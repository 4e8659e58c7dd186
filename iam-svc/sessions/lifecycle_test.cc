#include "iam-svc/sessions/lifecycle.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <tuple>

namespace tollbox::iam::sessions {
namespace {

using enum v1::State;
using enum v1::Pause;
using enum v1::SandboxState;

constexpr absl::Time kBirth = absl::FromUnixSeconds(1'800'000'000);
constexpr absl::Duration kSilence = absl::Minutes(1);

v1::Placement PlacementAt(int64_t epoch) {
  v1::Placement placement;
  placement.set_executor("executor");
  placement.set_instance(absl::StrCat("run ", epoch));
  placement.set_epoch(epoch);
  return placement;
}

v1::Observation Sighting(int64_t epoch, v1::SandboxState sandbox, bool packing = false) {
  v1::Observation seen;
  seen.set_epoch(epoch);
  seen.set_sandbox(sandbox);
  seen.set_packing(packing);
  return seen;
}

v1::CommitSaveRequest CommitOf(int64_t epoch, int64_t save, v1::Pause pause, bool settled = true) {
  v1::CommitSaveRequest commit;
  commit.set_epoch(epoch);
  commit.set_save(save);
  commit.set_pause(pause);
  commit.set_settled(settled);
  return commit;
}

v1::FinishResumeRequest ResumedAt(int64_t epoch) {
  v1::FinishResumeRequest finish;
  *finish.mutable_placement() = PlacementAt(epoch);
  return finish;
}

// One session's history, with events in any order and from any attempt, beside a model of its
// files.
class RandomHistory {
 public:
  // Unless `with_our_faults`, its save can always be read and its start is never tried again.
  RandomHistory(int seed, bool with_our_faults) : random_(seed), with_our_faults_(with_our_faults) {
    life_.Admit(1, pause_on_expiry_, now_);
  }

  void Step() {
    const Lifecycle before = life_;
    const absl::Time then = now_;
    if (Below(3) == 0) now_ += Below(40) == 0 ? absl::Hours(Below(300)) : absl::Seconds(Below(25));
    CheckWaiting(then);
    const int64_t epoch = Below(6) == 0 ? life_.epoch - 1 : life_.epoch;
    if (Below(3) == 0) {
      ApplyEventWithNoEpoch();
    } else {
      ApplyEventAt(epoch);
      Lifecycle without_strays = life_;
      without_strays.strays = before.strays;
      if (epoch != before.epoch) EXPECT_TRUE(without_strays == before) << "the epoch was wrong";
    }
    CheckChangeFrom(before);
    CheckSandboxes(before);
    CheckFiles();
    CheckMoney();
  }

  const Lifecycle& life() const { return life_; }

 private:
  int Below(int bound) { return static_cast<int>(random_() % bound); }
  bool Coin() { return Below(2) == 0; }

  void ApplyEventWithNoEpoch() {
    const int choice = Below(16);
    if (choice < 2) {
      if (with_our_faults_) life_.Admit(life_.epoch + Below(2), pause_on_expiry_, now_);
    } else if (choice < 4) {
      const absl::Duration ttl = absl::Seconds(1 + Below(120));
      if (life_.Extend(ttl, now_)) bought_ += ttl;
    } else if (choice < 5) {
      life_.End(Coin() ? STATE_STOPPED : STATE_KILLED, now_);
    } else if (choice < 8) {
      life_.Lapse(now_);
    } else {
      const bool by_owner = Coin();
      if (!life_.BeginResume(by_owner, now_)) return;
      if (!by_owner) EXPECT_EQ(saved_, written_) << "a write was lost in silence";
      written_ = saved_;
      resumes_.insert(life_.epoch);
    }
  }

  void ApplyEventAt(int64_t epoch) {
    const int choice = Below(24);
    const auto pause = static_cast<v1::Pause>(Coin() ? 0 : Below(3));
    if (choice < 4) {
      const absl::Duration ttl = absl::Seconds(1 + Below(200));
      if (life_.Activate(PlacementAt(epoch), ttl, now_)) bought_ = ttl;
    } else if (choice < 5) {
      life_.Abandon(PlacementAt(epoch), now_);
    } else if (choice < 7) {
      if (life_.StateAt(now_) == STATE_ACTIVE && epoch == life_.epoch) ++written_;
      life_.NoteChange(epoch, now_);
    } else if (choice < 10) {
      if (const int64_t save = life_.BeginSave(epoch, pause, now_)) {
        EXPECT_TRUE(begun_.emplace(save, Begun{epoch, pause, written_}).second)
            << "a number was reused";
      }
    } else if (choice < 13) {
      CommitASave(epoch);
    } else if (choice < 16) {
      v1::FinishResumeRequest finish = ResumedAt(epoch);
      if (Coin()) finish.mutable_placement()->clear_instance();
      finish.set_unreadable(with_our_faults_ && Coin());
      finish.set_processes_kept(Coin());
      if (resumes_.contains(epoch)) life_.FinishResume(finish, now_);
    } else {
      const auto sandbox = Coin() ? SANDBOX_STATE_ALIVE : static_cast<v1::SandboxState>(Below(4));
      life_.Observe(Sighting(epoch, sandbox, Coin()), absl::Seconds(10), now_);
    }
  }

  void CommitASave(int64_t epoch) {
    const auto save = begun_.find(life_.saves.newest - Below(2));
    if (save == begun_.end() || save->second.epoch != epoch) return;
    const Begun& begun = save->second;
    if (!life_.CommitSave(CommitOf(epoch, save->first, begun.pause, Coin()), 0, now_)) return;
    EXPECT_EQ(save->first, begun_.rbegin()->first) << "an overtaken save was committed";
    saved_ = begun.written;
    if (life_.state == STATE_PAUSED) EXPECT_EQ(saved_, written_) << "a pause lost a write";
  }

  void CheckWaiting(absl::Time then) const {
    if (life_.StateAt(then) != life_.state) EXPECT_EQ(life_.StateAt(now_), life_.StateAt(then));
    if (life_.StateAt(now_) == STATE_PAUSED) EXPECT_EQ(life_.TimeLeft(now_), life_.TimeLeft(then));
  }

  void CheckChangeFrom(const Lifecycle& before) const {
    EXPECT_GE(life_.epoch, before.epoch);
    EXPECT_EQ(life_.state == STATE_PAUSED, life_.pause != PAUSE_UNSPECIFIED);
    if (life_.resuming_until) EXPECT_EQ(life_.state, STATE_PAUSED);
    if (before.delivered) EXPECT_NE(life_.state, STATE_STARTING);
    if (before.HasEnded() && life_.state != STATE_STARTING) {
      EXPECT_EQ(life_.state, before.state) << "an ending is final";
      EXPECT_EQ(life_.refundable, before.refundable);
    }
  }

  void CheckSandboxes(const Lifecycle& before) const {
    if (life_.state == STATE_ACTIVE) {
      EXPECT_TRUE(life_.placed);
      EXPECT_EQ(life_.instance, PlacementAt(life_.epoch).instance());
      for (const Stray& stray : life_.strays)
        EXPECT_LT(stray.epoch, life_.epoch) << "closing it would end the session";
    }
    if (before.placed && before.state != STATE_STARTING && life_.instance != before.instance) {
      EXPECT_TRUE(std::ranges::contains(life_.strays, before.instance, &Stray::instance));
    }
  }

  void CheckFiles() const {
    if (life_.state == STATE_ACTIVE && saved_ != written_) EXPECT_TRUE(life_.saves.unsaved);
  }

  void CheckMoney() const {
    EXPECT_LE(life_.TimeLeft(now_), bought_);
    EXPECT_GE(life_.time_left, absl::ZeroDuration());
    if (!life_.refundable) return;
    EXPECT_TRUE(with_our_faults_) << "a caller caused a refund";
    EXPECT_TRUE(life_.HasEnded());
    EXPECT_LE(life_.time_left, bought_);
  }

  struct Begun {
    int64_t epoch;
    v1::Pause pause;
    int written;
  };

  std::mt19937 random_;
  const bool with_our_faults_;
  const bool pause_on_expiry_ = Coin();
  absl::Time now_ = kBirth;
  Lifecycle life_;
  absl::Duration bought_;
  std::map<int64_t, Begun> begun_;
  // The epochs at which one was begun.
  std::set<int64_t> resumes_;
  // How many acknowledged writes its sandbox holds, and its committed save.
  int written_ = 0;
  int saved_ = 0;
};

TEST(SessionLifecycle, KeepsItsPromisesWhateverTheOrderOfEvents) {
  std::set<std::tuple<v1::State, v1::Pause, bool>> reached;
  for (int seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    RandomHistory history(seed, /*with_our_faults=*/seed % 3 != 0);
    for (int step = 0; step < 80 && !HasFailure(); ++step) {
      history.Step();
      reached.emplace(history.life().state, history.life().pause, history.life().refundable);
    }
  }
  // Every state, every cause of a pause, and a stop both with a refund and without.
  EXPECT_EQ(reached.size(), 11);
}

// A session that has bought an hour.
class SessionClock : public testing::Test {
 protected:
  SessionClock() {
    life_.Admit(1, /*pauses_on_expiry=*/false, now_);
    life_.Activate(PlacementAt(1), absl::Hours(1), now_);
  }

  // Reports the same every ten seconds.
  void Watch(absl::Duration time, v1::SandboxState sandbox = SANDBOX_STATE_ALIVE) {
    for (const absl::Time end = now_ + time; now_ < end;) {
      now_ += absl::Seconds(10);
      life_.Observe(Sighting(life_.epoch, sandbox), kSilence, now_);
    }
  }
  void Pause(v1::Pause cause) {
    const int64_t save = life_.BeginSave(life_.epoch, cause, now_);
    life_.CommitSave(CommitOf(life_.epoch, save, cause), 0, now_);
  }
  bool Resume(bool by_owner) {
    return life_.BeginResume(by_owner, now_) && life_.FinishResume(ResumedAt(life_.epoch), now_);
  }
  absl::Duration Left() const { return life_.TimeLeft(now_); }

  absl::Time now_ = kBirth;
  Lifecycle life_;
};

TEST_F(SessionClock, DoesNotRunWhileNobodyServesIt) {
  Watch(absl::Minutes(10));
  now_ += absl::Hours(5);
  EXPECT_EQ(life_.StateAt(now_), STATE_ACTIVE);
  Watch(absl::Seconds(10));
  EXPECT_EQ(Left(), absl::Minutes(50));
  Watch(absl::Minutes(50));
  EXPECT_EQ(life_.StateAt(now_), STATE_EXPIRED);
}

TEST_F(SessionClock, StopsAtTheLastSightingOfASandboxWhoseExecutorStaysSilent) {
  Watch(absl::Minutes(10));
  life_.NoteChange(1, now_);
  Watch(absl::Seconds(40), SANDBOX_STATE_UNSPECIFIED);
  now_ += absl::Hours(1);
  Watch(absl::Seconds(30), SANDBOX_STATE_UNSPECIFIED);
  EXPECT_EQ(life_.state, STATE_ACTIVE);
  Watch(absl::Seconds(10), SANDBOX_STATE_UNSPECIFIED);
  EXPECT_EQ(life_.pause, PAUSE_EXECUTOR_LOST);
  EXPECT_EQ(life_.strays, (std::vector<Stray>{{"executor", "run 1", 1}}));

  Pause(PAUSE_BY_OWNER);
  EXPECT_FALSE(Resume(/*by_owner=*/false));
  EXPECT_TRUE(Resume(/*by_owner=*/true));
  EXPECT_EQ(Left(), absl::Minutes(50));
}

TEST_F(SessionClock, LosesAMinuteOnlyToAPauseOfItsOwner) {
  Watch(absl::Seconds(10), SANDBOX_STATE_ENDED);
  EXPECT_TRUE(Resume(/*by_owner=*/false));
  EXPECT_EQ(Left(), absl::Hours(1));
  Pause(PAUSE_BY_SERVER);
  Pause(PAUSE_BY_OWNER);
  EXPECT_FALSE(Resume(/*by_owner=*/false));
  EXPECT_TRUE(Resume(/*by_owner=*/true));
  EXPECT_EQ(Left(), absl::Minutes(59));
}

TEST_F(SessionClock, ATimeoutMovesTimeAndNeitherMakesNorLosesAny) {
  std::mt19937 random(1);
  absl::Duration paid = absl::Hours(1);
  for (int step = 0; step < 200; ++step) {
    const absl::Duration timeout = absl::Minutes(2 + random() % 90);
    life_.SetTimeout(timeout, now_);
    ASSERT_EQ(Left(), std::min(timeout, paid));
    ASSERT_EQ(Left() + life_.spare, paid);
    if (life_.state == STATE_PAUSED) {
      ASSERT_TRUE(Resume(/*by_owner=*/false));
    } else if (random() % 3 == 0) {
      Pause(PAUSE_BY_SERVER);
    } else {
      Watch(absl::Seconds(10));
      paid -= absl::Seconds(10);
    }
  }
}

TEST_F(SessionClock, HasItsSandboxClosedAtAShortenedTimeoutForGood) {
  life_.SetTimeout(absl::Seconds(20), now_);
  Watch(absl::Seconds(10));
  EXPECT_EQ(life_.Plan(now_), v1::SANDBOX_PLAN_KEEP);
  Watch(absl::Seconds(10));
  life_.SetTimeout(absl::Minutes(5), now_);
  EXPECT_EQ(life_.Plan(now_), v1::SANDBOX_PLAN_CLOSE);
  EXPECT_FALSE(life_.refundable);
}

TEST_F(SessionClock, SpendsItsSpareTimeWhileACommandHoldsUpItsPause) {
  life_.pause_on_expiry = true;
  life_.SetTimeout(absl::Minutes(1), now_);
  v1::Observation busy = Sighting(life_.epoch, SANDBOX_STATE_ALIVE);
  busy.clear_quiet_for();
  for (int step = 0; step < 120; ++step) life_.Observe(busy, kSilence, now_ += absl::Seconds(10));
  EXPECT_EQ(life_.spare, absl::Minutes(40));
  EXPECT_EQ(life_.Plan(now_), v1::SANDBOX_PLAN_PAUSE);
}

TEST_F(SessionClock, StaysStoppedForAsLongAsAResumeReportsProgress) {
  Pause(PAUSE_BY_SERVER);
  EXPECT_TRUE(life_.BeginResume(/*by_owner=*/false, now_));
  Watch(absl::Minutes(5));
  life_.Lapse(now_);
  EXPECT_FALSE(life_.BeginResume(/*by_owner=*/true, now_));
  EXPECT_TRUE(life_.FinishResume(ResumedAt(2), now_));
  EXPECT_EQ(Left(), absl::Hours(1));
}

TEST_F(SessionClock, HasASandboxClosedThatOutlastsIt) {
  Watch(absl::Minutes(70));
  EXPECT_EQ(life_.Plan(now_), v1::SANDBOX_PLAN_KEEP);
  Lifecycle idle = life_;
  v1::Observation quiet = Sighting(1, SANDBOX_STATE_ALIVE);
  quiet.mutable_quiet_for()->set_seconds(1);
  idle.Observe(quiet, kSilence, now_);
  EXPECT_EQ(idle.Plan(now_), v1::SANDBOX_PLAN_CLOSE);
  Watch(absl::Minutes(50));
  EXPECT_EQ(life_.Plan(now_), v1::SANDBOX_PLAN_CLOSE);
  EXPECT_EQ(life_.state, STATE_EXPIRED);
}

TEST_F(SessionClock, RunsOnIfAChangeCameDuringAPauseWhichCanBeTriedAgainAtOnce) {
  const int64_t save = life_.BeginSave(1, PAUSE_BY_OWNER, now_);
  EXPECT_EQ(life_.BeginSave(1, PAUSE_BY_OWNER, now_), 0);
  life_.NoteChange(1, now_);
  EXPECT_FALSE(life_.CommitSave(CommitOf(1, save, PAUSE_BY_OWNER), 0, now_));
  EXPECT_EQ(life_.state, STATE_ACTIVE);
  // The executor refuses this one, and so it never packs.
  EXPECT_GT(life_.BeginSave(1, PAUSE_BY_OWNER, now_), save);
  now_ += absl::Seconds(1);
  Pause(PAUSE_BY_OWNER);
  EXPECT_EQ(life_.state, STATE_PAUSED);
}

TEST_F(SessionClock, GivesAPauseAtItsExpiryTenMinutes) {
  life_.pause_on_expiry = true;
  life_.NoteChange(1, now_);
  Watch(absl::Hours(1));
  EXPECT_EQ(life_.Plan(now_), v1::SANDBOX_PLAN_PAUSE);
  EXPECT_EQ(life_.BeginSave(1, PAUSE_BY_OWNER, now_), 1);
  life_.Observe(Sighting(1, SANDBOX_STATE_ALIVE, /*packing=*/true), kSilence, now_);
  EXPECT_EQ(life_.BeginSave(1, PAUSE_BY_OWNER, now_), 0);
  Watch(absl::Seconds(590));
  EXPECT_EQ(life_.BeginSave(1, PAUSE_BY_OWNER, now_), 2);
  Watch(absl::Seconds(10));
  EXPECT_EQ(life_.pause, PAUSE_SANDBOX_DIED);
  EXPECT_TRUE(life_.LacksTimeToResume(now_));
  EXPECT_EQ(life_.ExpiryAt(now_), kBirth + kKeepingTime);
}

}  // namespace
}  // namespace tollbox::iam::sessions
