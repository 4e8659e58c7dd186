#include <absl/strings/str_cat.h>

#include <future>
#include <random>

#include "common/testing/support.h"
#include "gateway/overload/reply_memory.h"

namespace tollbox::gateway {
namespace {

constexpr int64_t kMiB = 1 << 20;

template <typename T>
std::future<T> Started(Task<T> task) {
  const auto result = std::make_shared<std::promise<T>>();
  Spawn(std::move(task), [result](T value) { result->set_value(std::move(value)); });
  return result->get_future();
}

class MemoryPoolTest : public testing::Test {
 protected:
  telemetry::Registry metrics_;
  telemetry::Gauge& reserved_ = metrics_.GetGauge("reserved", "");
  WorkerPool resumer_{1, 100};
  MemoryPool pool_{1600, reserved_, resumer_};
};

TEST_F(MemoryPoolTest, NoMixOfCallersPassesAShareOrTheLimit) {
  std::mt19937 random(11);
  std::vector<std::pair<MemoryPool::Owner, std::unique_ptr<MemoryPool::Reservation>>> held;
  std::map<std::string, int64_t> most;
  for (int step = 0; step < 3000; ++step) {
    if (!held.empty() && random() % 3 == 0) held.erase(held.begin() + std::ssize(held) / 2);
    const MemoryPool::Owner owner{absl::StrCat("caller ", random() % (1 + step / 300)),
                                  absl::StrCat("address ", random() % (1 + step / 1000))};
    if (auto room = pool_.TryReserve(owner, 100)) held.emplace_back(owner, std::move(room));
    std::map<std::string, int64_t> sums;
    for (const auto& [of, room] : held) {
      for (const std::string& name : {of.caller, of.address, std::string("all")}) {
        int64_t& peak = most[name.substr(0, name.find(' '))];
        peak = std::max(peak, sums[name] += room->bytes());
      }
    }
    ASSERT_EQ(reserved_.Value(), sums["all"]);
  }
  EXPECT_EQ(most, (decltype(most){{"caller", 400}, {"address", 800}, {"all", 1600}}));
}

TEST_F(MemoryPoolTest, WhatComesFreeGoesToTheCallerWhoHoldsLeast) {
  const MemoryPool::Owner busy{.caller = "busy", .trusted = true};
  const auto all = pool_.TryReserve(busy, 1600);
  auto earlier = Started(pool_.Reserve(busy, 100, absl::InfiniteDuration()));
  auto later = Started(pool_.Reserve({.caller = "other"}, 100, absl::InfiniteDuration()));
  EXPECT_EQ(SyncWait(pool_.Reserve({.caller = "hasty"}, 100, absl::ZeroDuration())), nullptr);

  all->Resize(1500);
  auto served = later.get();
  EXPECT_EQ(reserved_.Value(), 1600);
  served.reset();
  EXPECT_NE(earlier.get(), nullptr);
}

class ReplyMemoryTest : public testing::Test {
 protected:
  ReplyMemoryTest() {
    caller_.set_payer("a wallet");
    command_.mutable_command();
    command_.mutable_limits()->set_kept_output_bytes(kMiB);
    zeros_.set_standard_output(std::string(kMiB, '\0'));
    zeros_.set_standard_error(std::string(kMiB, '\0'));
  }

  ReplyMemory& NewRequest(const std::string& address = "address") {
    return requests_.emplace_back(pools_, address, absl::ZeroDuration());
  }
  bool Start(ReplyMemory& memory) const {
    return SyncWait(memory.ReserveOutput(caller_, command_, true, absl::ZeroDuration()))
        .has_value();
  }
  double Reserved(const char* pool) {
    return metrics_.GetGauge("tollbox_gateway_reply_bytes", "", {{"pool", pool}}).Value() / kMiB;
  }

  job::v1::Caller caller_;
  job::v1::Job command_;
  job::v1::Outcome zeros_;
  telemetry::Registry metrics_;
  ReplyPools pools_{256 * kMiB, metrics_, metrics_.GetCounter("refusals", "")};
  std::list<ReplyMemory> requests_;
};

TEST_F(ReplyMemoryTest, OutputCountsBeforeAJobStartsAndASmallReplyNeedsNoMore) {
  for (int i = 0; i < 32; ++i) ASSERT_TRUE(Start(NewRequest()));
  EXPECT_FALSE(Start(NewRequest()));
  EXPECT_TRUE(SyncWait(NewRequest().ReservePoll(caller_)));
  job::v1::Outcome small;
  small.set_standard_output(std::string(100'000, 'a'));
  EXPECT_TRUE(SyncWait(requests_.front().ReserveReply(caller_, small)));
  EXPECT_EQ(Reserved("replies"), 0);
  caller_.set_payer("another wallet");
  EXPECT_TRUE(Start(NewRequest()));
}

TEST_F(ReplyMemoryTest, AToolsAnswerCountsOnlyIfItIsLarge) {
  for (int i = 0; i < 32; ++i) ASSERT_TRUE(Start(NewRequest()));
  job::v1::Job tool;
  tool.mutable_tool();
  ReplyMemory& memory = NewRequest();
  EXPECT_FALSE(SyncWait(memory.ReserveOutput(caller_, tool, true, absl::ZeroDuration())));
  EXPECT_TRUE(SyncWait(memory.ReserveOutput(caller_, tool, false, absl::ZeroDuration())));
  job::v1::Outcome answer;
  answer.set_tool_output_json("[1,2]");
  EXPECT_TRUE(SyncWait(memory.ReserveReply(caller_, answer)));
  answer.set_tool_output_json(std::string(2000, ','));
  EXPECT_FALSE(SyncWait(memory.ReserveReply(caller_, answer)));
}

TEST_F(ReplyMemoryTest, SlowReadersKeepNoResultFromBeingStored) {
  int kept = 0;
  for (int i = 0; i < 7; ++i) {
    ReplyMemory& memory = NewRequest();
    ASSERT_TRUE(Start(memory));
    ASSERT_TRUE(SyncWait(memory.ReserveReply(caller_, zeros_)));
    EXPECT_EQ(Reserved("replies") + Reserved("overflow"), 12 * kept + 48);
    kept += memory.Keep(12 * kMiB).has_value();
  }
  EXPECT_EQ(kept, 5);
  EXPECT_EQ(Reserved("output") + Reserved("overflow"), 0);
  requests_.clear();
  EXPECT_EQ(Reserved("replies"), 0);
}

TEST_F(ReplyMemoryTest, AReplyThatWaitsForItsReaderLeavesOverflow) {
  for (const bool has_room : {true, false}) {
    requests_.clear();
    ASSERT_TRUE(SyncWait(NewRequest().ReserveWhole(caller_, (has_room ? 40 : 60) * kMiB)));
    ReplyMemory& stream = NewRequest();
    ASSERT_TRUE(Start(stream));
    ASSERT_TRUE(SyncWait(stream.ReserveReply(caller_, zeros_)));
    ASSERT_EQ(Reserved("overflow"), 48);
    EXPECT_EQ(stream.LeaveOverflow(12 * kMiB).has_value(), has_room);
    EXPECT_EQ(Reserved("overflow"), 0);
    EXPECT_EQ(Reserved("replies"), has_room ? 52 : 60);
    EXPECT_EQ(Reserved("output"), 2);
  }
}

TEST_F(ReplyMemoryTest, WaitsForOverflowEndOnlyWhenAResultCannotBeStored) {
  ASSERT_TRUE(SyncWait(NewRequest().ReserveWhole(caller_, 60 * kMiB)));
  const auto reserve = [&](ReplyMemory& memory) {
    EXPECT_TRUE(Start(memory));
    auto reserved = Started(memory.ReserveReply(caller_, zeros_));
    // By then it has given up on `replies`.
    SyncWait(Sleep(absl::Milliseconds(1)));
    SyncWait(pools_.resumer.Run(absl::OkStatus)).IgnoreError();
    return reserved;
  };
  ReplyMemory &stored = NewRequest(), &failed = NewRequest();
  ASSERT_TRUE(reserve(stored).get());
  auto next = reserve(failed);
  EXPECT_TRUE(stored.LeaveOverflow(0));
  ASSERT_TRUE(next.get());

  std::array waiting = {reserve(NewRequest()), reserve(NewRequest())};
  failed.StoreFailed();
  for (auto& reserved : waiting) EXPECT_FALSE(reserved.get());
  EXPECT_TRUE(reserve(NewRequest()).get());
}

TEST_F(ReplyMemoryTest, TransfersStopNoJobAndStrangersDoNotStopTheOperator) {
  const auto fill = [&](const auto& reserve) {
    for (int i = 0; i < 8 * 64; ++i) {
      caller_.set_payer(absl::StrCat("wallet ", i % 8));
      static_cast<void>(reserve(NewRequest(caller_.payer())));
    }
  };
  fill([&](ReplyMemory& memory) { return SyncWait(memory.ReserveTransfer(caller_)); });
  EXPECT_EQ(Reserved("transfers"), 56);
  EXPECT_TRUE(Start(NewRequest()));
  fill([&](ReplyMemory& memory) { return Start(memory); });
  fill([&](ReplyMemory& memory) { return SyncWait(memory.ReserveWhole(caller_, kMiB)); });
  EXPECT_EQ(Reserved("output"), 224);
  EXPECT_EQ(Reserved("replies"), 192);

  caller_.set_key_id("the operator's");
  EXPECT_TRUE(SyncWait(NewRequest().ReserveTransfer(caller_)));
  EXPECT_TRUE(Start(NewRequest()));
  EXPECT_TRUE(SyncWait(NewRequest().ReserveStored(caller_, command_)));
}

TEST_F(ReplyMemoryTest, AStoredResultCountsAtItsWorstUntilItIsFound) {
  ReplyMemory& first = NewRequest();
  ASSERT_TRUE(SyncWait(first.ReserveStored(caller_, command_)));
  EXPECT_EQ(Reserved("replies"), 48);
  EXPECT_FALSE(SyncWait(NewRequest().ReserveStored(caller_, command_)));
  first.Found("{}");
  EXPECT_TRUE(SyncWait(NewRequest().ReserveStored(caller_, command_)));
}

}  // namespace
}  // namespace tollbox::gateway
