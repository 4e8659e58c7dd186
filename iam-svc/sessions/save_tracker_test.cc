#include "iam-svc/sessions/save_tracker.h"

#include <gtest/gtest.h>

namespace tollbox::iam::sessions {
namespace {

class SaveSchedule : public testing::Test {
 protected:
  SaveSchedule() {
    saves_.Restart(/*processes_kept=*/false, At(0));
    saves_.NoteChange();
  }

  static absl::Time At(int second) { return absl::FromUnixSeconds(1'800'000'000 + second); }
  // The first second from `from` on at which a save is due, if a caller last acted at `active`.
  int FirstDue(int from, int active) const {
    for (int second = from; second < 1000; ++second) {
      if (saves_.IsDue(absl::Seconds(std::max(second - active, 0)), At(second))) return second;
    }
    return kNever;
  }
  void Save(int from, int to, bool settled) {
    saves_.Begin(/*for_pause=*/false, At(from));
    saves_.Commit(settled, 0, At(to));
  }

  static constexpr int kNever = -1;
  SaveTracker saves_;
};

TEST_F(SaveSchedule, WaitsForQuietButNoLongerThanAMinute) {
  EXPECT_EQ(FirstDue(0, 10), 12);
  EXPECT_EQ(FirstDue(0, 500), 60);
}

TEST_F(SaveSchedule, GoesOnEachMinuteOnlyWhileAProcessCouldWrite) {
  Save(12, 12, /*settled=*/false);
  EXPECT_EQ(FirstDue(12, 10), 72);
  EXPECT_EQ(FirstDue(12, 20), 22);
  Save(72, 72, /*settled=*/true);
  EXPECT_EQ(FirstDue(72, 10), kNever);
}

TEST_F(SaveSchedule, RestsAfterASlowSave) {
  for (const auto [length, due] : {std::pair{5, 25}, {100, 160}}) {
    saves_.Begin(/*for_pause=*/false, At(0));
    saves_.NoteChange();
    saves_.Commit(/*settled=*/true, 0, At(length));
    EXPECT_EQ(FirstDue(length, 0), due);
  }
}

TEST_F(SaveSchedule, TriesAgainOnceASaveHasStoppedPacking) {
  saves_.Begin(/*for_pause=*/false, At(10));
  EXPECT_EQ(FirstDue(10, 0), 25);
  saves_.Observe(/*is_packing=*/true, At(20));
  EXPECT_EQ(FirstDue(20, 0), 35);
}

}  // namespace
}  // namespace tollbox::iam::sessions
