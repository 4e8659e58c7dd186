#include "executor-svc/jobs/halts.h"

#include <gtest/gtest.h>

#include <optional>
#include <thread>

namespace tollbox::executor {
namespace {

TEST(Halts, WithdrawWhatWaitsAndKillWhatRunsOnlyIfAsked) {
  Halts halts;
  Halts::Entry waiting(halts, "job", {}), running(halts, "job", {}), other(halts, "other", {});
  running.Start();
  halts.Halt("job", /*kill=*/false);
  EXPECT_TRUE(waiting.cancelled().stop_requested());
  EXPECT_FALSE(running.killed().stop_requested());

  halts.Halt("job", /*kill=*/true);
  EXPECT_TRUE(running.killed().stop_requested());
  EXPECT_FALSE(running.cancelled().stop_requested());
  EXPECT_FALSE(waiting.killed().stop_requested());
  EXPECT_FALSE(other.cancelled().stop_requested());
}

TEST(Halts, AJobThatRacesItsHaltIsEitherWithdrawnOrKilled) {
  Halts halts;
  for (int round = 0; round < 200; ++round) {
    Halts::Entry entry(halts, "job", {});
    std::jthread halter([&] { halts.Halt("job", /*kill=*/true); });
    if (round % 2 == 0) std::this_thread::yield();
    entry.Start();
    const bool withdrawn = entry.cancelled().stop_requested();
    halter.join();
    ASSERT_NE(withdrawn, entry.killed().stop_requested());
  }
}

TEST(Halts, AStopMayEndTheJobAtOnce) {
  Halts halts;
  for (const bool by_caller : {false, true}) {
    std::stop_source caller;
    std::optional<Halts::Entry> entry(std::in_place, halts, "job", caller.get_token());
    const std::stop_callback finish(entry->cancelled(), [&] { entry.reset(); });
    by_caller ? static_cast<void>(caller.request_stop()) : halts.Halt("job", /*kill=*/false);
    EXPECT_FALSE(entry.has_value());
  }
}

}  // namespace
}  // namespace tollbox::executor
