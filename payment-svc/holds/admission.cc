// The part of Holds that finds the job which an order repeats, or starts one.
#include <set>

#include "common/postgres/column.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "payment-svc/holds/cover.h"
#include "payment-svc/holds/holds.h"
#include "payment-svc/records/draw_store.h"
#include "payment-svc/records/job_store.h"
#include "payment-svc/records/lock.h"
#include "payment-svc/records/payment_store.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using postgres::Column;
using postgres::Row;
using postgres::Transaction;

// A shorter idempotency key could be guessed.
constexpr size_t kSecretKeyBytes = 16;
// Refused jobs stay undelivered, and a payer's heap of them must not slow everyone's holds. A lost
// reply is among the newest, since a later request that is the same takes it up and starts no job.
constexpr int kMostCandidates = 1000;

Problem Conflict(std::string_view detail) {
  return MakeProblem(ProblemKind::kConflict, "conflict", detail);
}

std::vector<Order> OrdersIn(std::span<const OrderAndFunds> requests) {
  return {std::from_range, requests | std::views::transform([](auto& one) { return one.order; })};
}

// The earlier jobs that an order may be repeating.
struct EarlierJobs {
  bool empty() const {
    return !payment_is_known && !payment_was_pruned && keyed.empty() && undelivered.empty();
  }

  bool payment_is_known = false;
  // The job of its idempotency key.
  std::string keyed;
  // The same request from this payer, whose reply is lost or may be about to be. Stock clients
  // retry by signing afresh, and that must not buy the job twice.
  std::string undelivered;
  bool undelivered_is_at_work = false;
  bool payment_was_pruned = false;
};

// One for each order. It stays true only while their payers are locked.
std::vector<EarlierJobs> FindEarlierJobs(Transaction& sql, std::span<const Order> orders,
                                         absl::Time now) {
  std::vector<EarlierJobs> found;
  if (std::ranges::all_of(orders, &Order::StandsAlone)) {
    return std::vector<EarlierJobs>(orders.size());
  }
  const auto may_collect = [](const Order& order) { return !order.IsFree() && !order.HasOwnKey(); };
  for (const Row& row : sql.Query(
           R"(
      SELECT presented AND (SELECT true FROM payments WHERE id = claim) AS known,
             presented AND (SELECT true FROM pruned_jobs
                            WHERE payment_digest = sha256(convert_to(claim, 'UTF8'))) AS pruned,
             (SELECT job_id FROM idempotency_keys
              WHERE orders.key <> '' AND payer = orders.payer AND key = orders.key) AS keyed,
             lost.id AS undelivered, lost.lease_until > $8 AS at_work
      FROM unnest($1::text[], $2::text[], $3::text[], $4::bytea[], $5::timestamptz[], $6::bool[],
                  $7::bool[])
           WITH ORDINALITY AS orders (claim, payer, key, digest, arrived, collects, presented, place)
      LEFT JOIN LATERAL (
        SELECT jobs.id, lease_until
        FROM (SELECT * FROM jobs
              WHERE collects AND payer = orders.payer AND request_digest = digest AND NOT delivered
                AND payment_id IS NOT NULL
              ORDER BY alive_at DESC LIMIT $10) AS jobs,
             LATERAL (SELECT state, expires_at, paid_at FROM charges
                      WHERE id = payment_id OFFSET 0) AS charge
        WHERE NOT refunded AND CASE
          -- Its caller hung up.
          WHEN lease_until > $8 AND caller_gone THEN true
          -- It is charged, and its gateway has been silent since this request came.
          WHEN lease_until > $8 THEN state IN ('queued', 'sent', 'paid') AND alive_at < arrived
          -- The payer may have added to the wallet since.
          WHEN state = 'declined' THEN expires_at > $8
          WHEN state = 'paid' THEN greatest(alive_at, paid_at) > $9
          ELSE state IN ('queued', 'sent') END
        ORDER BY lease_until NULLS FIRST, created_at LIMIT 1) AS lost ON true
      ORDER BY place)",
           {Column(orders, [](const Order& order) { return order.claim.id; }),
            Column(orders, [](const Order& order) { return order.claim.payer; }),
            Column(orders, &Order::idempotency_key),
            postgres::BytesArray{Column(orders, &Order::request_digest)},
            Column(orders, &Order::arrived), Column(orders, may_collect),
            Column(orders, &Order::BringsPayment), now, now - kRetryWindow, kMostCandidates})) {
    found.push_back({row.Flag("known"), row.Text("keyed"), row.Text("undelivered"),
                     row.Flag("at_work"), row.Flag("pruned")});
  }
  return found;
}

// What the orders of one transaction share.
struct HoldBatch {
  // Makes a claim of each draw, and takes the locks.
  HoldBatch(Transaction& sql, std::span<const OrderAndFunds> requests,
            const Holds::Options& options, const Clock& clock)
      : sql(sql),
        lease(options.lease),
        orders(OrdersIn(requests)),
        accounts(sql, options.allowances, orders),
        wallets(sql, requests, options.failure_budget) {
    std::vector<std::string> names;
    for (Order& order : orders) {
      if (const Account* account = accounts.Find(order.claim.account_id)) {
        order.claim = account->Draw(order.claim.terms.amount());
        if (account->IsAllowance()) names.push_back(LockOfWallet(account->owner));
      }
      // A payer's claims, keys and balance are decided in one transaction at a time.
      if (!order.StandsAlone()) names.push_back(order.claim.payer);
      // A secret says nothing of whose it is, so it can come in the names of two payers.
      if (order.claim.is_secret) names.push_back(order.claim.id);
    }
    if (!names.empty()) Lock(sql, names);
    now = clock();
  }

  void Write() const {
    job_store::Insert(sql, new_jobs, now, lease);
    job_store::BindKeys(sql, new_keys);
    payment_store::Insert(sql, new_payments);
    draw_store::Hold(sql, new_draws);
    for (const PlacedOrder& order : new_jobs) {
      if (order.credit_for) OrderCredit(sql, order.job_id, *order.credit_for);
    }
  }

  Transaction& sql;
  const absl::Duration lease;
  std::vector<Order> orders;
  AccountCover accounts;
  WalletCover wallets;
  absl::Time now;
  // Kept until Write, so that one statement writes all of a table's rows.
  std::vector<PlacedOrder> new_jobs, new_keys, new_payments, new_draws;
};

// Decides one order of a batch.
class OrderJudge {
 public:
  OrderJudge(HoldBatch& batch, Order& order, std::optional<Funds> funds)
      : batch_(batch),
        sql_(batch.sql),
        now_(batch.now),
        order_(order),
        claim_(order.claim),
        funds_(std::move(funds)) {}

  Verdict Decide(const EarlierJobs& earlier) {
    const Account* account = batch_.accounts.Find(claim_.account_id);
    if (order_.Draws() && account == nullptr) return NoSuchAccount();
    if (order_.credit_for && !order_.credit_for->empty()) {
      if (const auto obstacle = ObstacleToTopUp(sql_, *order_.credit_for)) return *obstacle;
    }
    Verdict verdict = FindOrStartJob(earlier);
    if (auto* granted = std::get_if<Granted>(&verdict); granted && account) {
      granted->account_owner = account->owner;
    }
    return verdict;
  }

  // Nothing if the job is neither over, nor at work, nor paid for, and so needs a new hold.
  std::optional<Verdict> Follow(const Job& job) {
    const std::string& job_id = job.attempt.job_id();
    if (job.refunded) return Refunded(job_id, job.result_lost);
    if (job.lease_until > now_) return Busy{job_id};
    if (job.charge.CaptureBegan()) return Resume(job);
    return std::nullopt;
  }

 private:
  bool presented() const { return order_.BringsPayment(); }

  Verdict FindOrStartJob(const EarlierJobs& earlier) {
    if (earlier.payment_was_pruned) {
      return MakeProblem(ProblemKind::kGone, "result_expired",
                         "This payment was spent on a job whose result has expired. To run it "
                         "again, send a new payment.");
    }
    if (earlier.payment_is_known) known_ = Payment::Find(sql_, claim_.id);
    const std::string& keyed = earlier.keyed;
    if (known_ && !KeyFitsClaim(keyed)) {
      return Conflict(
          "This payment was first sent with another Idempotency-Key, or the key belongs to another "
          "payment. Repeat the first request exactly, or sign a new payment.");
    }
    if (known_ && !ProvesItsSender()) {
      return Conflict(
          "This payment is spent or was sent before, so anyone may have seen it, and nothing shows "
          "that you are its sender. If the reply never reached you, send the request again with a "
          "new payment within 10 minutes: the new one stays unspent. An Idempotency-Key of 16 or "
          "more characters avoids this.");
    }
    if (known_) return Repeat(known_->job_id);
    if (!keyed.empty()) return Repeat(keyed);
    if (earlier.undelivered_is_at_work) return Busy{earlier.undelivered};
    if (!earlier.undelivered.empty()) return Repeat(earlier.undelivered);
    return Start(nullptr);
  }

  // A payment keeps the key that it first came with, so another key never gets its job.
  bool KeyFitsClaim(const std::string& keyed_job) const {
    if (!keyed_job.empty() && keyed_job != known_->job_id) return false;
    const std::string& first = known_->idempotency_key;
    // A secret is bound to no offer, so it may come back as the answer to another.
    const bool first_is_from_offer = first.starts_with(claim_.terms.protocol() + ":");
    if (claim_.is_secret && first_is_from_offer && order_.key_is_from_offer) return true;
    return first == order_.idempotency_key;
  }

  // A rail publishes a payment, so a repeat must bring something more. REQUIRES: KeyFitsClaim.
  bool ProvesItsSender() const {
    if (claim_.is_secret || known_->idempotency_key.size() >= kSecretKeyBytes) return true;
    if (order_.is_private && known_->state >= State::kQueued) return false;
    return !order_.sender_proof.empty() && order_.sender_proof == known_->sender_proof;
  }

  Verdict Repeat(const std::string& job_id) {
    const Job job =
        Job::Read(sql_, *sql_.QueryOne("SELECT * FROM jobs WHERE id = $1 FOR UPDATE", {job_id}));
    if (job.request_digest != order_.request_digest) {
      return Conflict(known_
                          ? "This payment was made for another request. Sign a new one."
                          : "This Idempotency-Key was used for another request. Choose a new one.");
    }
    if (std::optional<Verdict> verdict = Follow(job)) return *std::move(verdict);
    // The job may have run, and its receipt then names this draw's terms.
    if (order_.Draws()) order_.claim = job.charge.claim;
    return Start(&job);
  }

  // The job's own payment pays for it. A fresh one only shows who is asking, and stays unspent.
  Verdict Resume(const Job& job) {
    const std::string& job_id = job.attempt.job_id();
    if (!known_ && presented()) {
      if (!funds_) return NeedsFunds{};
      if (funds_->unusable) return KeepOwed(job, *funds_->unusable);
      Place(job_id, State::kReleased);
    }
    const bool delivered = job.delivered && job.charge.state == State::kPaid;
    return Granted{.attempt = delivered ? job.attempt : NextAttempt(job_id, job.charge.claim),
                   .payment = job.charge,
                   .delivered = delivered,
                   .started = job.started,
                   .decision = job.decision};
  }

  // While our own fault keeps a caller from a result, their time to collect it must not run out.
  Problem KeepOwed(const Job& job, const Problem& refusal) {
    if (KindOf(refusal) != ProblemKind::kUnavailable || job.delivered) return refusal;
    job_store::KeepAlive(sql_, job.attempt.job_id(), now_);
    Problem owed = MakeProblem(ProblemKind::kUnavailable, "settlement_unknown",
                               "This request may be paid for already, but we cannot check payments "
                               "just now. Send it again: it will not be charged twice.");
    owed.set_fields_json(json::Write(json::Object{{"jobId", job.attempt.job_id()}}));
    return owed;
  }

  // Holds the order's own claim for that job, or with none, for a new one.
  Verdict Start(const Job* job) {
    const std::string job_id = job ? job->attempt.job_id() : crypto::RandomUuid();
    if (const std::optional<Verdict> obstacle = SetAside(job_id)) return *obstacle;
    Granted granted{.payment = {.claim = claim_, .job_id = job_id}};
    if (job) {
      granted.attempt = NextAttempt(job_id, claim_);
      granted.started = job->started;
      // An attempt whose lease ran out may have left its payment held.
      if (presented()) payment_store::Release(sql_, {job->charge.claim.id});
    } else {
      batch_.new_jobs.push_back({order_, job_id});
      granted.attempt.set_job_id(job_id);
      granted.attempt.set_number(1);
    }
    Place(job_id, State::kHeld);
    granted.capture_first = presented() && batch_.wallets.MustPayFirst(claim_, *funds_);
    return granted;
  }

  // Counts the price against what the payer has, or says why it cannot.
  std::optional<Verdict> SetAside(const std::string& job_id) {
    if (order_.Draws()) return batch_.accounts.SetAside(order_, job_id, now_);
    if (!presented()) return std::nullopt;
    if (known_ && known_->state == State::kFailed) return Decline(known_->reason);
    if (!funds_) return NeedsFunds{};
    return batch_.wallets.SetAside(claim_, *funds_, job_id, now_);
  }

  v1::Attempt NextAttempt(const std::string& job_id, const Claim& claim) {
    return job_store::NextAttempt(sql_, job_id, claim.id, now_, batch_.lease);
  }

  // Ties the order's key, and its payment or draw, to the job.
  void Place(const std::string& job_id, State state) {
    const PlacedOrder placed{order_, job_id, state, funds_ ? funds_->block : 0};
    if (!order_.idempotency_key.empty()) batch_.new_keys.push_back(placed);
    if (presented()) batch_.new_payments.push_back(placed);
    if (order_.Draws()) batch_.new_draws.push_back(placed);
  }

  HoldBatch& batch_;
  Transaction& sql_;
  const absl::Time now_;
  Order& order_;
  const Claim& claim_;
  std::optional<Funds> funds_;
  // The order's payment, if it has been seen before.
  std::optional<Payment> known_;
};

}  // namespace

absl::StatusOr<Verdict> Holds::Hold(const Order& order, const std::optional<Funds>& funds) {
  const OrderAndFunds request{order, funds};
  return database_.TransactByKey([&](Transaction& sql) {
    HoldBatch batch(sql, {&request, 1}, options_, clock_);
    const EarlierJobs earlier = FindEarlierJobs(sql, batch.orders, batch.now).front();
    Verdict verdict = OrderJudge(batch, batch.orders.front(), funds).Decide(earlier);
    batch.Write();
    return verdict;
  });
}

absl::StatusOr<std::vector<std::optional<Verdict>>> Holds::HoldNew(
    std::span<const OrderAndFunds> requests) {
  const auto lacks_funds = [](const auto& one) { return one.order.BringsPayment() && !one.funds; };
  // Asking for funds decides nothing, so it needs no lock.
  if (std::ranges::all_of(requests, lacks_funds)) {
    return database_.LookUp([&](Transaction& sql) {
      std::vector<std::optional<Verdict>> verdicts;
      for (const EarlierJobs& earlier : FindEarlierJobs(sql, OrdersIn(requests), clock_())) {
        verdicts.push_back(earlier.empty() ? std::optional<Verdict>(NeedsFunds{}) : std::nullopt);
      }
      return verdicts;
    });
  }
  return database_.TransactByKey([&](Transaction& sql) {
    HoldBatch batch(sql, requests, options_, clock_);
    const std::vector<EarlierJobs> earlier = FindEarlierJobs(sql, batch.orders, batch.now);
    std::set<std::string_view> claims;
    std::set<std::pair<std::string_view, std::string_view>> keys;
    std::vector<std::optional<Verdict>> verdicts(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
      Order& order = batch.orders[i];
      // What an order of this very batch has started is not written yet, and so was not found.
      const bool is_first = (!order.BringsPayment() || claims.insert(order.claim.id).second) &&
                            (order.idempotency_key.empty() ||
                             keys.emplace(order.claim.payer, order.idempotency_key).second);
      if (!is_first || !earlier[i].empty()) continue;
      verdicts[i] = OrderJudge(batch, order, requests[i].funds).Decide(earlier[i]);
    }
    batch.Write();
    return verdicts;
  });
}

absl::StatusOr<std::optional<Verdict>> Holds::ResumeByKey(Order order) {
  return database_.Transact([&](Transaction& sql) {
    HoldBatch batch(sql, {}, options_, clock_);
    // Payers choose their own keys, so several may have this one. A job that was bought comes
    // first.
    const std::optional<Row> job =
        sql.QueryOne(R"(
        SELECT jobs.* FROM idempotency_keys AS keys JOIN jobs ON jobs.id = keys.job_id
        WHERE key = $1 AND request_digest = $2
        ORDER BY coalesce((SELECT state IN ('held', 'released', 'failed') FROM charges
                           WHERE id = payment_id), NOT captured), created_at
        LIMIT 1 FOR UPDATE OF jobs)",
                     {order.idempotency_key, postgres::Bytes{order.request_digest}});
    return job ? OrderJudge(batch, order, std::nullopt).Follow(Job::Read(sql, *job)) : std::nullopt;
  });
}

}  // namespace tollbox::payment
