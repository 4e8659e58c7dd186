#include "payment-svc/books/pruner.h"

#include <absl/strings/str_cat.h>

#include <thread>

#include "libs/json/json.h"
#include "payment-svc/accounts/testing/rig.h"

namespace tollbox::payment {
namespace {

class PrunerTest : public testing::Test, protected AccountsRig {
 protected:
  // Its terms name it, as a nonce does.
  Order Named(const std::string& id, const std::string& key = "") const {
    Order order = Paying(id, key.empty() ? id : key, key);
    order.claim.terms.set_protocol("x402");
    order.claim.terms.mutable_details()->insert({"nonce", id});
    return order;
  }

  std::string Abandon(const Order& order) {
    const Granted granted = Grant(order);
    Release(granted.attempt, /*delivered=*/false);
    return granted.attempt.job_id();
  }

  void RunFree(const std::string& protocol) {
    Order order = Free("key of " + protocol);
    order.claim.terms.set_protocol(protocol);
    const Granted granted = Grant(order);
    Capture(granted.attempt);
    Release(granted.attempt, /*delivered=*/true);
  }

  void MakeRound() {
    while (pruner_.Step() < absl::Seconds(1)) {
    }
  }

  // With each free job's protocol.
  std::string Payments() {
    return Query(R"(
        SELECT string_agg(id, ' ' ORDER BY id) AS ids
        FROM (SELECT id FROM payments UNION ALL SELECT free_protocol FROM jobs) AS names)")[0]
        .Text("ids");
  }
  int64_t Count(std::string_view table) {
    return Query(absl::StrCat("SELECT count(*) FROM ", table))[0].Integer("count");
  }

  absl::StatusOr<ReceiptTerms> receipts_ = ReceiptTerms();
  Pruner pruner_{*database, [this](const auto&) { return receipts_; }, [this] { return now; }};
};

TEST_F(PrunerTest, WhatEarnedNothingGoesInTimeWithAllItsRows) {
  Order credit = Named("unspent", "key");
  credit.credit_for = "";
  Query(absl::StrCat("INSERT INTO handles VALUES ('hash', '", Abandon(credit), "')"));
  RunFree("none");
  const Granted failing = Grant(Named("failed"));
  Capture(failing.attempt);
  Decide("failed", Refused{.reason = "card", .final = true});

  Pass(Pruner::kRetention);
  MakeRound();
  EXPECT_EQ(Payments(), "failed none unspent");
  Pass(absl::Seconds(1));
  MakeRound();
  for (const char* table : {"payments", "jobs", "idempotency_keys", "handles", "credits"}) {
    EXPECT_EQ(Count(table), 0) << table;
  }
}

TEST_F(PrunerTest, MoneyThatMovedOrStillMayIsKeptAndSoAreTheOperatorsJobs) {
  const Granted paid = Complete(Named("paid", "key"), /*delivered=*/true);
  Grant(Named("spare", "key"));
  RunFree("internal");
  Capture(Grant(Named("queued")).attempt);
  Capture(Grant(Named("declined")).attempt);
  Decide("declined", Refused{.reason = "funds"});
  Abandon(Named("revived"));

  Pass(2 * Pruner::kRetention);
  Abandon(Named("revived"));
  MakeRound();
  EXPECT_EQ(Payments(), "declined internal paid queued revived");
  EXPECT_EQ(Grant(Named("another", "key")).attempt.job_id(), paid.attempt.job_id());
}

TEST_F(PrunerTest, ADrawOrAFreeJobThatWasNeverCapturedGoesUnlessItStarted) {
  const std::string account = OpenCredit(5 * kCent);
  Spend(account, 1);
  Abandon(Drawing(account));
  Abandon(Free("refused"));
  ASSERT_TRUE(MarkStarted(Grant(Free("started")).attempt));
  Pass(2 * Pruner::kRetention);
  MakeRound();
  EXPECT_EQ(Count("draws"), 1);
  EXPECT_EQ(Count("jobs"), 3);
}

TEST_F(PrunerTest, APaymentThatAReceiptNamesIsKeptAndNothingGoesWithoutTheLedgersWord) {
  const std::string job_id = Abandon(Named("ran", "key"));
  Abandon(Named("second", "key"));
  Abandon(Named("third", "key"));
  Pass(2 * Pruner::kRetention);

  receipts_ = absl::UnavailableError("the ledger is down");
  MakeRound();
  EXPECT_EQ(Payments(), "ran second third");
  receipts_ = ReceiptTerms{
      {job_id, json::Object{{"protocol", "x402"}, {"amount", "10000"}, {"nonce", "ran"}}}};
  MakeRound();
  MakeRound();
  EXPECT_EQ(Payments(), "ran third");
}

TEST_F(PrunerTest, ARepeatThatRacesItIsHeldEitherWay) {
  constexpr int kMoreThanAPage = 260;
  const auto order = [&](int n) { return Named(absl::StrCat(1000 + n), absl::StrCat("key", n)); };
  for (int n = 0; n < kMoreThanAPage; ++n) Abandon(order(n));
  Pass(2 * Pruner::kRetention);
  {
    const std::jthread pruning([&] { MakeRound(); });
    for (int n = 0; n < kMoreThanAPage; n += 4) EXPECT_EQ(Summary(Hold(order(n))), "granted");
  }
  EXPECT_EQ(Count("payments WHERE state = 'held'"), kMoreThanAPage / 4);
  EXPECT_EQ(Count("jobs"), kMoreThanAPage / 4);
}

}  // namespace
}  // namespace tollbox::payment
