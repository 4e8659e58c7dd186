#include "payment-svc/settler/transactions.h"

#include <absl/strings/str_cat.h>

#include <thread>

#include "payment-svc/holds/testing/rig.h"

namespace tollbox::payment {
namespace {

using test::Must;

class TransactionsTest : public testing::Test, public HoldsRig {
 protected:
  void Queue(const std::string& id) { Capture(Grant(Paying(id, id)).attempt); }
  std::optional<OpenTransaction> Begin(const std::vector<std::string>& ids, int64_t mined = 0) {
    return Must(transactions_.Begin(ids, {}, 1, {}, mined));
  }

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
  EXPECT_EQ(Must(transactions_.Open()).size(), 2);
}

TEST_F(TransactionsTest, WhatABatchLeftUnpaidIsQueuedAgainAndMarked) {
  for (const char* id : {"paid", "unpaid", "new"}) Queue(id);
  const OpenTransaction batch = Begin({"paid", "unpaid"}).value();
  Decide("paid", Arrived{"hash", 1});

  ASSERT_OK(transactions_.Close(batch));

  EXPECT_EQ(StateOf("paid"), State::kPaid);
  EXPECT_EQ(StateOf("unpaid"), State::kQueued);
  EXPECT_TRUE(Must(settlements.Get("unpaid")).was_sent);
  EXPECT_FALSE(Must(settlements.Get("new")).was_sent);
  EXPECT_TRUE(Must(transactions_.Open()).empty());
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
  const std::vector<OpenTransaction> open = Must(transactions_.Open());
  EXPECT_EQ(open.back().nonce + 1, std::ssize(open));
}

}  // namespace
}  // namespace tollbox::payment
