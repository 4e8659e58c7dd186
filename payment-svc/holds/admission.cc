#include "payment-svc/holds/admission.h"

#include <map>
#include <set>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/cover.h"
#include "payment-svc/holds/filing.h"
#include "payment-svc/holds/past.h"
#include "payment-svc/holds/standing.h"
#include "payment-svc/records/lock.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using postgres::Bytes;
using postgres::Row;

// A shorter idempotency key could be guessed.
constexpr size_t kSecretKeyBytes = 16;

Problem Conflict(std::string_view detail) { return MakeProblem(409, "conflict", detail); }

// What the orders of one transaction share.
struct Sitting {
  // Makes a claim of each draw, and takes the locks.
  Sitting(postgres::Transaction& sql, std::span<const Asking> askings,
          const Holds::Options& options, const Clock& clock)
      : sql(sql),
        options(options),
        orders(std::from_range,
               askings | std::views::transform([](const Asking& asking) { return asking.order; })),
        draws(sql, options.allowances, orders),
        standings(sql, askings, options.failure_budget) {
    std::vector<std::string> names;
    for (Order& order : orders) {
      if (const Account* account = draws.Find(order.claim.account_id)) {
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

  void Close() const { filing.Write(sql, now, options.lease); }

  postgres::Transaction& sql;
  const Holds::Options& options;
  std::vector<Order> orders;
  Draws draws;
  Standings standings;
  absl::Time now;
  Filing filing;
  // By payer and rail, what this sitting holds that the database does not show yet.
  std::map<std::pair<std::string, std::string>, int64_t> promised;
};

class Admission {
 public:
  Admission(Sitting& sitting, const Order& order, std::optional<Funds> funds)
      : sitting_(sitting),
        sql_(sitting.sql),
        now_(sitting.now),
        order_(order),
        claim_(order.claim),
        funds_(std::move(funds)) {}

  Verdict Decide(const Past& past) {
    const Account* account = sitting_.draws.Find(claim_.account_id);
    if (order_.Draws() && account == nullptr) return NoSuchAccount();
    if (order_.credit_for && !order_.credit_for->empty()) {
      if (const auto obstacle = ObstacleToTopUp(sql_, *order_.credit_for)) return *obstacle;
    }
    Verdict verdict = FindOrStartJob(past);
    if (auto* granted = std::get_if<Granted>(&verdict); granted && account) {
      granted->account_owner = account->owner;
    }
    return verdict;
  }

  std::optional<Verdict> ResumeByKey() {
    // Payers choose their own keys, so several may have this one. A job that was bought comes
    // first.
    const std::optional<Row> job =
        sql_.QueryOne(R"(
        SELECT jobs.* FROM idempotency_keys AS keys
        JOIN jobs ON jobs.id = keys.job_id JOIN payments ON payments.id = payment_id
        WHERE key = $1 AND request_digest = $2
        ORDER BY state IN ('held', 'released', 'failed'), created_at LIMIT 1 FOR UPDATE OF jobs)",
                      {order_.idempotency_key, Bytes{order_.request_digest}});
    if (!job) return std::nullopt;
    if (job->Flag("refunded")) return Refunded(job->Text("id"), job->Flag("result_lost"));
    if (job->Time("lease_until") > now_) return Busy{job->Text("id")};
    const Payment current = *Payment::Find(sql_, job->Text("payment_id"));
    if (!current.CaptureBegan()) return std::nullopt;
    return Resume(*job, current);
  }

 private:
  bool presented() const { return order_.BringsPayment(); }

  Verdict FindOrStartJob(const Past& past) {
    if (past.claim_is_known) known_ = Payment::Find(sql_, claim_.id);
    const std::string& keyed = past.keyed_job;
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
    if (past.twin_is_at_work) return Busy{past.twin};
    if (!past.twin.empty()) return Repeat(past.twin);
    return StartWithClaim(crypto::RandomUuid(), /*is_new=*/true);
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
    const Row job = *sql_.QueryOne("SELECT * FROM jobs WHERE id = $1 FOR UPDATE", {job_id});
    if (job.Bytes("request_digest") != order_.request_digest) {
      return Conflict(known_
                          ? "This payment was made for another request. Sign a new one."
                          : "This Idempotency-Key was used for another request. Choose a new one.");
    }
    if (job.Flag("refunded")) return Refunded(job_id, job.Flag("result_lost"));
    if (job.Time("lease_until") > now_) return Busy{job_id};
    const Payment current = *Payment::Find(sql_, job.Text("payment_id"));
    if (current.CaptureBegan()) return Resume(job, current);
    if (current.state == State::kFailed && current.claim.id == claim_.id)
      return Decline(current.reason);
    Verdict verdict = StartWithClaim(job_id, /*is_new=*/false);
    if (auto* granted = std::get_if<Granted>(&verdict))
      granted->started = !job.IsNull("started_by");
    return verdict;
  }

  // The job's own payment pays for it. A fresh one only shows who is asking, and stays unspent.
  Verdict Resume(const Row& job, const Payment& current) {
    if (!known_ && presented()) {
      if (!funds_) return NeedsFunds{};
      if (funds_->unusable) return KeepOwed(job, *funds_->unusable);
      RecordClaim(current.job_id, State::kReleased);
    }
    Granted granted{.payment = current,
                    .delivered = job.Flag("delivered") && current.state == State::kPaid,
                    .started = !job.IsNull("started_by")};
    granted.attempt.set_job_id(current.job_id);
    granted.attempt.set_number(static_cast<int>(job.Integer("attempt")));
    if (!granted.delivered) granted.attempt = NextAttempt(current.job_id, current.claim.id);
    if (!granted.decision.ParseFromString(job.Bytes("decision"))) granted.decision.Clear();
    return granted;
  }

  // While our own fault keeps a caller from a result, their time to collect it must not run out.
  Problem KeepOwed(const Row& job, const Problem& refusal) {
    if (refusal.status() != 503 || job.Flag("delivered")) return refusal;
    sql_.Execute("UPDATE jobs SET alive_at = $2 WHERE id = $1", {job.Text("id"), now_});
    Problem owed = MakeProblem(503, "settlement_unknown",
                               "This request may be paid for already, but we cannot check payments "
                               "just now. Send it again: it will not be charged twice.");
    owed.set_fields_json(json::Write(json::Object{{"jobId", job.Text("id")}}));
    return owed;
  }

  Verdict StartWithClaim(const std::string& job_id, bool is_new) {
    if (const std::optional<Verdict> obstacle = SetAside(job_id)) return *obstacle;
    Granted granted{.payment = {.claim = claim_, .job_id = job_id}};
    if (is_new) {
      sitting_.filing.AddJob(order_, job_id);
      granted.attempt.set_job_id(job_id);
      granted.attempt.set_number(1);
    } else {
      granted.attempt = NextAttempt(job_id, claim_.id);
      // An attempt whose lease ran out may have left its payment held.
      sql_.Execute("UPDATE payments SET state = 'released' WHERE job_id = $1 AND state = 'held'",
                   {job_id});
    }
    RecordClaim(job_id, State::kHeld);
    granted.capture_first =
        presented() && sitting_.standings.Of(claim_, *funds_, job_id, now_).must_pay_first;
    return granted;
  }

  // Counts the price against what the payer has, or says why it cannot.
  std::optional<Verdict> SetAside(const std::string& job_id) {
    if (order_.Draws()) return sitting_.draws.SetAside(order_, job_id, now_);
    if (!presented()) return std::nullopt;
    if (known_ && known_->state == State::kFailed) return Decline(known_->reason);
    if (!funds_) return NeedsFunds{};
    if (funds_->unusable) return *funds_->unusable;
    int64_t& promised = sitting_.promised[{claim_.payer, claim_.rail}];
    const Cover cover = sitting_.standings.Of(claim_, *funds_, job_id, now_)
                            .CoverOf(funds_->balance - promised - claim_.terms.amount());
    if (cover == Cover::kShort) return Decline(reason::kFunds);
    if (cover == Cover::kInDoubt) return Busy{};
    if (funds_->unpayable) return *funds_->unpayable;
    promised += claim_.terms.amount();
    return std::nullopt;
  }

  v1::Attempt NextAttempt(const std::string& job_id, const std::string& payment_id) {
    const Row job = *sql_.QueryOne(R"(
        UPDATE jobs SET attempt = attempt + 1, payment_id = $2, lease_until = $3, alive_at = $4,
                        caller_gone = false
        WHERE id = $1 RETURNING attempt)",
                                   {job_id, payment_id, now_ + sitting_.options.lease, now_});
    v1::Attempt attempt;
    attempt.set_job_id(job_id);
    attempt.set_number(static_cast<int>(job.Integer("attempt")));
    return attempt;
  }

  void RecordClaim(const std::string& job_id, State state) {
    sitting_.filing.AddClaim(order_, job_id, state, funds_ ? funds_->block : 0);
  }

  Sitting& sitting_;
  postgres::Transaction& sql_;
  const absl::Time now_;
  const Order& order_;
  const Claim& claim_;
  std::optional<Funds> funds_;
  // The order's payment, if it has been seen before.
  std::optional<Payment> known_;
};

}  // namespace

Verdict Admit(postgres::Transaction& sql, const Asking& asking, const Holds::Options& options,
              const Clock& clock) {
  Sitting sitting(sql, {&asking, 1}, options, clock);
  const Past past = Past::Of(sql, sitting.orders, sitting.now).front();
  Verdict verdict = Admission(sitting, sitting.orders.front(), asking.funds).Decide(past);
  sitting.Close();
  return verdict;
}

std::vector<std::optional<Verdict>> AdmitNew(postgres::Transaction& sql,
                                             std::span<const Asking> askings,
                                             const Holds::Options& options, const Clock& clock) {
  Sitting sitting(sql, askings, options, clock);
  const std::vector<Past> pasts = Past::Of(sql, sitting.orders, sitting.now);
  std::set<std::string_view> claims;
  std::set<std::pair<std::string_view, std::string_view>> keys;
  std::vector<std::optional<Verdict>> verdicts(askings.size());
  for (size_t i = 0; i < askings.size(); ++i) {
    const Order& order = sitting.orders[i];
    // The past of one that repeats an order of this very sitting is not written yet.
    const bool is_first = claims.insert(order.claim.id).second &&
                          (order.idempotency_key.empty() ||
                           keys.emplace(order.claim.payer, order.idempotency_key).second);
    if (!is_first || !pasts[i].empty()) continue;
    verdicts[i] = Admission(sitting, order, askings[i].funds).Decide(pasts[i]);
  }
  sitting.Close();
  return verdicts;
}

std::optional<Verdict> AdmitByKey(postgres::Transaction& sql, const Order& order,
                                  const Holds::Options& options, const Clock& clock) {
  Sitting sitting(sql, {}, options, clock);
  return Admission(sitting, order, std::nullopt).ResumeByKey();
}

}  // namespace tollbox::payment
