#include "payment-svc/holds/admission.h"

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/accounts/cover.h"
#include "payment-svc/holds/lock.h"
#include "payment-svc/holds/reasons.h"
#include "payment-svc/holds/standing.h"
#include "payment-svc/methods/credential.h"

namespace tollbox::payment {
namespace {

using postgres::Bytes;
using postgres::Row;

// How long a fresh payment for the same request counts as a retry of a reply that was lost.
constexpr absl::Duration kRetryWindow = absl::Minutes(10);
// A shorter idempotency key could be guessed.
constexpr size_t kSecretKeyBytes = 16;

Problem Conflict(std::string_view detail) { return MakeProblem(409, "conflict", detail); }

class Admission {
 public:
  Admission(postgres::Transaction& sql, const Order& order, const std::optional<Funds>& funds,
            const Holds::Options& options, absl::Time now)
      : sql_(sql),
        order_(order),
        claim_(order.claim),
        funds_(funds),
        options_(options),
        now_(now) {}

  Verdict Decide() {
    if (presented()) known_ = Payment::Find(sql_, claim_.id);
    const std::string keyed = JobOfKey();
    if (known_ && !KeyFitsClaim(keyed)) {
      return Conflict(
          "This payment was first sent with another Idempotency-Key, or the key belongs to another "
          "payment. Repeat the first request exactly, or sign a new payment.");
    }
    if (known_ && !ProvesItsSender()) {
      return Conflict(
          "This payment is spent, so anyone may have seen it, and its reply holds a secret. If the "
          "reply never reached you, send the request again with a new payment within 10 minutes: "
          "the new one stays unspent. An Idempotency-Key of 16 or more characters avoids this.");
    }
    if (known_) return Repeat(known_->job_id);
    if (!keyed.empty()) return Repeat(keyed);
    if (const std::optional<Row> twin = UndeliveredTwin()) {
      const bool at_work = twin->Time("lease_until") > now_;
      return at_work ? Busy{twin->Text("id")} : Repeat(twin->Text("id"));
    }
    return StartWithClaim(crypto::RandomUuid());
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
    if (job->Time("lease_until") > now_) return Busy{job->Text("id")};
    const Payment current = *Payment::Find(sql_, job->Text("payment_id"));
    if (!current.CaptureBegan()) return std::nullopt;
    return Resume(*job, current);
  }

 private:
  bool free() const { return claim_.method == kFreeMethod; }
  bool draws() const { return !claim_.account_id.empty(); }
  // The request brought a payment of its own.
  bool presented() const { return !free() && !draws(); }

  std::string JobOfKey() {
    if (order_.idempotency_key.empty()) return "";
    const std::optional<Row> row =
        sql_.QueryOne("SELECT job_id FROM idempotency_keys WHERE payer = $1 AND key = $2",
                      {claim_.payer, order_.idempotency_key});
    return row ? row->Text("job_id") : "";
  }

  // A settled payment is public, so the key that came with it is what keeps its result private.
  bool KeyFitsClaim(const std::string& keyed_job) const {
    if (!keyed_job.empty() && keyed_job != known_->job_id) return false;
    const std::string& first = known_->idempotency_key;
    // A card's token is not public, and answers any challenge, so the first one is not needed.
    if (claim_.method == kStripeMethod && first.starts_with("mpp:")) return true;
    return first.empty() || first == order_.idempotency_key;
  }

  // REQUIRES: KeyFitsClaim.
  bool ProvesItsSender() const {
    return !order_.is_private || known_->state < State::kQueued ||
           known_->idempotency_key.size() >= kSecretKeyBytes;
  }

  // The same request from this payer, whose reply is lost or may be about to be. Stock clients
  // retry by signing afresh, and that must not buy the job twice.
  std::optional<Row> UndeliveredTwin() {
    if (free()) return std::nullopt;
    return sql_.QueryOne(
        R"(
        SELECT jobs.id, lease_until FROM jobs JOIN payments ON payments.id = payment_id
        WHERE jobs.payer = $1 AND request_digest = $2 AND NOT delivered AND NOT refunded AND CASE
          -- Its caller hung up.
          WHEN lease_until > $4 AND caller_gone THEN true
          -- It is charged, and its gateway has been silent since this request came.
          WHEN lease_until > $4 THEN state IN ('queued', 'sent', 'paid') AND alive_at < $5
          -- The payer may have added to the wallet since.
          WHEN state = 'declined' THEN expires_at > $4
          WHEN state = 'paid' THEN greatest(alive_at, paid_at) > $3
          ELSE state IN ('queued', 'sent') END
        ORDER BY lease_until NULLS FIRST, created_at LIMIT 1)",
        {claim_.payer, Bytes{order_.request_digest}, now_ - kRetryWindow, now_, order_.arrived});
  }

  Verdict Repeat(const std::string& job_id) {
    const Row job = *sql_.QueryOne("SELECT * FROM jobs WHERE id = $1 FOR UPDATE", {job_id});
    if (job.Bytes("request_digest") != order_.request_digest) {
      return Conflict(known_
                          ? "This payment was made for another request. Sign a new one."
                          : "This Idempotency-Key was used for another request. Choose a new one.");
    }
    if (job.Time("lease_until") > now_) return Busy{job_id};
    const Payment current = *Payment::Find(sql_, job.Text("payment_id"));
    if (current.CaptureBegan()) return Resume(job, current);
    if (current.state == State::kFailed && current.claim.id == claim_.id)
      return Decline(current.reason);
    return StartWithClaim(job_id);
  }

  // The job's own payment pays for it. A fresh one only shows who is asking, and stays unspent.
  Verdict Resume(const Row& job, const Payment& current) {
    if (job.Flag("refunded")) {
      return MakeProblem(410, "refunded",
                         "This job was refunded. To run it, send a new payment and a new "
                         "Idempotency-Key.");
    }
    if (!known_ && presented()) {
      if (!funds_) return NeedsFunds{};
      if (funds_->unusable) return KeepOwed(job, *funds_->unusable);
      RecordClaim(current.job_id, State::kReleased);
    }
    Granted granted{.payment = current,
                    .delivered = job.Flag("delivered") && current.state == State::kPaid};
    granted.attempt.set_job_id(current.job_id);
    granted.attempt.set_number(static_cast<int>(job.Integer("attempt")));
    if (!granted.delivered) granted.attempt = BeginAttempt(current.job_id, current.claim.id);
    granted.decision.set_policy_digest(job.Text("policy_digest"));
    granted.decision.set_rule(job.Text("policy_rule"));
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

  Verdict StartWithClaim(const std::string& job_id) {
    if (draws()) {
      const auto obstacle = ObstacleToDraw(sql_, order_, job_id, options_.allowances, now_);
      if (obstacle) return *obstacle;
    } else if (presented()) {
      if (known_ && known_->state == State::kFailed) return Decline(known_->reason);
      if (!funds_) return NeedsFunds{};
      if (funds_->unusable) return *funds_->unusable;
      const Cover cover = CoverOf(sql_, claim_, *funds_, job_id);
      if (cover == Cover::kShort) return Decline(reason::kFunds);
      if (cover == Cover::kInDoubt) return Busy{};
      if (funds_->unpayable) return *funds_->unpayable;
    }
    Granted granted{.attempt = BeginAttempt(job_id, claim_.id),
                    .payment = {.claim = claim_, .job_id = job_id}};
    // An attempt whose lease ran out may have left its payment held.
    if (granted.attempt.number() > 1) {
      sql_.Execute("UPDATE payments SET state = 'released' WHERE job_id = $1 AND state = 'held'",
                   {job_id});
    }
    RecordClaim(job_id, State::kHeld);
    if (order_.credit_for) OrderCredit(sql_, job_id, *order_.credit_for);
    granted.capture_first =
        presented() && MustPayFirst(sql_, claim_.payer, options_.failure_budget, now_);
    return granted;
  }

  v1::Attempt BeginAttempt(const std::string& job_id, const std::string& payment_id) {
    const Row job =
        *sql_.QueryOne(R"(
        INSERT INTO jobs (id, payer, operation, request_digest, payment_id, attempt, lease_until,
                          alive_at, created_at)
        VALUES ($1, $2, $3, $4, $5, 1, $6, $7, $7)
        ON CONFLICT (id) DO UPDATE SET attempt = jobs.attempt + 1, payment_id = $5,
                                       lease_until = $6, alive_at = $7, caller_gone = false
        RETURNING attempt)",
                       {job_id, claim_.payer, order_.operation, Bytes{order_.request_digest},
                        payment_id, now_ + options_.lease, now_});
    v1::Attempt attempt;
    attempt.set_job_id(job_id);
    attempt.set_number(static_cast<int>(job.Integer("attempt")));
    return attempt;
  }

  // A released claim may come back signed anew, with other times, so its terms are replaced.
  void RecordClaim(const std::string& job_id, State state) {
    const auto& details = claim_.terms.details();
    const bool expires = claim_.expires != absl::InfiniteFuture();
    sql_.Execute(R"(
        INSERT INTO payments (id, job_id, payer, idempotency_key, method, rail, protocol, amount,
                              details, credential, expires_at, state, checked_block, account_id)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, nullif($14, ''))
        ON CONFLICT (id) DO UPDATE SET payer = $3, idempotency_key = $4, method = $5, rail = $6,
            protocol = $7, amount = $8, details = $9, credential = $10, expires_at = $11,
            state = $12, checked_block = $13)",
                 {claim_.id, job_id, claim_.payer, order_.idempotency_key, claim_.method,
                  claim_.rail, claim_.terms.protocol(), claim_.terms.amount(),
                  json::Canonical(json::Object(details.begin(), details.end())),
                  Bytes{claim_.credential}, expires ? std::optional(claim_.expires) : std::nullopt,
                  NameOf(state), funds_ ? funds_->block : 0, claim_.account_id});
    if (order_.idempotency_key.empty()) return;
    sql_.Execute("INSERT INTO idempotency_keys VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                 {claim_.payer, order_.idempotency_key, job_id});
  }

  postgres::Transaction& sql_;
  const Order& order_;
  const Claim& claim_;
  const std::optional<Funds>& funds_;
  const Holds::Options& options_;
  const absl::Time now_;
  // The order's payment, if it has been seen before.
  std::optional<Payment> known_;
};

}  // namespace

Verdict Admit(postgres::Transaction& sql, Order order, const std::optional<Funds>& funds,
              const Holds::Options& options, const Clock& clock) {
  std::optional<Account> account;
  if (!order.claim.account_id.empty()) {
    account = Account::Find(sql, order.claim.account_id);
    if (!account) return NoSuchAccount();
    order.claim = account->Draw(order.claim.terms.amount());
  }
  if (order.credit_for && !order.credit_for->empty()) {
    if (std::optional<Problem> obstacle = ObstacleToTopUp(sql, *order.credit_for)) return *obstacle;
  }
  // A payer's claims, keys and balance are decided one order at a time.
  if (order.claim.method != kFreeMethod || !order.idempotency_key.empty()) {
    Lock(sql, order.claim.payer);
  }
  // One card token can come in the names of two payers.
  if (order.claim.method == kStripeMethod) Lock(sql, order.claim.id);
  Verdict verdict = Admission(sql, order, funds, options, clock()).Decide();
  if (auto* granted = std::get_if<Granted>(&verdict); granted && account) {
    granted->account_owner = account->owner;
  }
  return verdict;
}

std::optional<Verdict> AdmitByKey(postgres::Transaction& sql, const Order& order,
                                  const Holds::Options& options, const Clock& clock) {
  return Admission(sql, order, std::nullopt, options, clock()).ResumeByKey();
}

}  // namespace tollbox::payment
