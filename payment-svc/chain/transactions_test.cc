#include "payment-svc/chain/transactions.h"

#include <absl/strings/str_cat.h>

#include <thread>

#include "payment-svc/holds/testing/rig.h"

namespace tollbox::payment {
namespace {

using test::Must;

class TransactionsTest : public testing::Test, public HoldsRig {
 protected:
  void Queue(const std::string& id) { Capture(Grant(Paying(id, id)).attempt); }
  std::vector<Payment> Named(const std::vector<std::string>& ids) {
    std::vector<Payment> payments;
    for (const std::string& id : ids) payments.push_back(Must(settlements.Get(id)));
    return payments;
  }
  std::optional<SentTransaction> Begin(const std::vector<std::string>& ids, int64_t mined = 0) {
    std::optional<SentTransaction> begun;
    const bool marked = Must(settlements.MarkSent(Named(ids), [&](postgres::Transaction& sql) {
      begun = transactions_.Add(sql, {.data = "batch of " + ids.front()}, 1, {}, mined);
      return begun->id;
    }));
    return marked ? begun : std::nullopt;
  }
  std::vector<SentTransaction> Open() { return Must(transactions_.Open(address_)); }

  const evm::Address address_ = evm::Address::Parse(kGasAddress).value();
  Transactions transactions_{*database, "chain/1", 1,
                             evm::PrivateKey::Parse(evm::Word(1).ToHex()).value(),
                             [this] { return now; }};
};

TEST_F(TransactionsTest, ABatchTakesAllOfItsPaymentsOrNoneAndNoNonce) {
  for (const char* id : {"a", "b", "c"}) Queue(id);
  EXPECT_EQ(Begin({"a", "b"}, 7).value().nonce, 7);

  EXPECT_FALSE(Begin({"b", "c"}));

  EXPECT_EQ(StateOf("c"), State::kQueued);
  EXPECT_EQ(Begin({"c"}).value().nonce, 8);
  EXPECT_EQ(Open().size(), 2);
}

TEST_F(TransactionsTest, WhatABatchLeftUnpaidIsQueuedAgainAndMarked) {
  for (const char* id : {"paid", "unpaid", "new"}) Queue(id);
  const SentTransaction batch = Begin({"paid", "unpaid"}).value();
  Decide("paid", Arrived{"hash", 1});

  ASSERT_OK(settlements.QueueAgain(Named({"paid", "unpaid"}), batch.id));

  EXPECT_EQ(StateOf("paid"), State::kPaid);
  EXPECT_EQ(StateOf("unpaid"), State::kQueued);
  EXPECT_TRUE(Must(settlements.Get("unpaid")).was_sent);
  EXPECT_FALSE(Must(settlements.Get("new")).was_sent);
  EXPECT_TRUE(Must(settlements.TransactionsInTransit("chain/1")).empty());
}

TEST_F(TransactionsTest, ANewKeyFindsWhatAnEarlierOneLeftOpenAndCountsItsOwnNonces) {
  for (const char* id : {"a", "b"}) Queue(id);
  Begin({"a"}, 7);
  const SentTransaction last = Begin({"b"}).value();
  const Transactions next(*database, "chain/1", 1,
                          evm::PrivateKey::Parse(evm::Word(2).ToHex()).value(),
                          [this] { return now; });

  ASSERT_OK(next.CloseBelow(address_, 8));

  EXPECT_EQ(Must(next.EarlierKeys()), std::vector{address_});
  EXPECT_EQ(Must(next.Open(address_)).front().signings.front().bytes, last.signings.front().bytes);
  EXPECT_TRUE(Must(transactions_.AnyHolds("of b", 8)));
  EXPECT_FALSE(Must(transactions_.AnyHolds("of a", 8)));
  EXPECT_FALSE(Must(next.AnyHolds("of b", 0)));
  ASSERT_OK(next.CloseBelow(address_, 9));
  EXPECT_TRUE(Must(next.EarlierKeys()).empty());
}

TEST_F(TransactionsTest, RacingReplicasSendEachPaymentOnceAndSkipNoNonce) {
  constexpr int kPayments = 24;
  for (int i = 0; i < kPayments; ++i) Queue(absl::StrCat(i));
  std::atomic<size_t> taken = 0;
  {
    std::vector<std::jthread> replicas;
    for (int size = 1; size <= 4; ++size) {
      replicas.emplace_back([&, size] {
        for (int first = 0; first < kPayments; first += size) {
          std::vector<std::string> ids(size);
          for (int i = 0; i < size; ++i) ids[i] = absl::StrCat(first + i);
          if (Begin(ids)) taken += ids.size();
        }
      });
    }
  }
  EXPECT_EQ(taken, kPayments);
  const std::vector<SentTransaction> open = Open();
  EXPECT_EQ(open.back().nonce + 1, std::ssize(open));
}

}  // namespace
}  // namespace tollbox::payment
