#include "iam-svc/sessions/sessions.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "iam-svc/decisions/subject.h"
#include "iam-svc/keys/grant.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/sessions/lifecycle.h"
#include "iam-svc/store/rows.h"
#include "libs/crypto/crypto.h"
#include "operations/problem.h"

namespace tollbox::iam::sessions {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

// How often a living sandbox is looked at, and so how much more than was lost may be refunded.
constexpr absl::Duration kRenewalInterval = absl::Seconds(5);
constexpr absl::Duration kRetention = absl::Hours(7 * 24);
constexpr int kTokensKept = 32;
constexpr int kMostPerPage = 1000;
constexpr int kSessionsPerPatrol = 500;
constexpr int kRefundsPerPatrol = 32;

std::optional<absl::Time> TimeIfSet(const Row& row, const char* column) {
  return row.IsNull(column) ? std::nullopt : std::optional(row.Time(column));
}

absl::StatusOr<Lifecycle> LifecycleOf(const Row& row) {
  Lifecycle life{.executor = row.Text("executor"),
                 .instance = row.Text("instance"),
                 .epoch = row.Integer("epoch"),
                 .expires_at = row.Time("expires_at"),
                 .delivered = row.Flag("delivered"),
                 .closed = row.Flag("closed"),
                 .seen_at = TimeIfSet(row, "seen_at"),
                 .silent_since = TimeIfSet(row, "silent_since"),
                 .lost_at = TimeIfSet(row, "lost_at")};
  if (v1::State_Parse(row.Text("state"), &life.state)) return life;
  return absl::InternalError("a session has a state that this release does not know");
}

// Also kills it if its key is gone, so that this holds at once and not only from the next patrol.
absl::StatusOr<v1::Session> Describe(Transaction& transaction, const Row& row, Lifecycle& life,
                                     absl::Time now) {
  v1::Session session;
  job::v1::Caller& owner = *session.mutable_owner();
  if (const std::string key_id = row.Text("key_id"); !key_id.empty()) {
    ABSL_ASSIGN_OR_RETURN(const auto key, keys::FindById(transaction, key_id, now));
    if (key) owner = CallerOf(*key);
    if (!key) life.End(v1::STATE_KILLED, now);
    owner.set_key_id(key_id);
    owner.set_grant(row.Text("grant_name"));
  }
  owner.set_payer(row.Text("payer"));
  session.set_id(row.Text("id"));
  session.set_label(row.Text("label"));
  session.set_image(row.Text("image"));
  *session.mutable_create_time() = ToTimestamp(row.Time("created_at"));
  session.set_state(life.StateAt(now));
  session.set_executor(life.executor);
  session.set_instance(life.instance);
  session.set_epoch(life.epoch);
  session.set_sandbox_plan(life.Plan());
  session.set_refundable(life.lost_at.has_value());
  *session.mutable_expire_time() = ToTimestamp(life.expires_at);
  *session.mutable_time_left() =
      rpc::ToProto(std::max(life.expires_at - now, absl::ZeroDuration()));
  return session;
}

absl::StatusOr<v1::Session> ReadSession(Transaction& transaction, const Row& row, absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(Lifecycle life, LifecycleOf(row));
  return Describe(transaction, row, life, now);
}

// The one way in which a session's state changes. Gives it as it then is, or an empty one if there
// is no such session.
absl::StatusOr<v1::Session> Apply(Transaction& transaction, std::string_view id, absl::Time now,
                                  absl::FunctionRef<void(Lifecycle&)> event) {
  if (!CheckId("session_id", id).ok()) return v1::Session();
  const std::optional<Row> row =
      transaction.QueryOne("SELECT * FROM sessions WHERE id = $1 FOR UPDATE", {id});
  if (!row) return v1::Session();
  ABSL_ASSIGN_OR_RETURN(const Lifecycle before, LifecycleOf(*row));
  Lifecycle life = before;
  event(life);
  ABSL_ASSIGN_OR_RETURN(v1::Session session, Describe(transaction, *row, life, now));
  if (life == before) return session;
  transaction.Execute(
      R"(
      UPDATE sessions SET state = $2, executor = $3, instance = $4, epoch = $5, expires_at = $6,
                          delivered = $7, closed = $8, seen_at = $9, silent_since = $10, lost_at = $11
      WHERE id = $1)",
      {id, v1::State_Name(life.state), life.executor, life.instance, life.epoch, life.expires_at,
       life.delivered, life.closed, life.seen_at, life.silent_since, life.lost_at});
  if (life.lost_at != before.lost_at) {
    transaction.Execute(
        "UPDATE session_purchases SET owed = true WHERE session_id = $1 AND ends_at > $2",
        {id, life.lost_at});
  }
  return session;
}

template <typename Response>
absl::StatusOr<Response> With(absl::StatusOr<v1::Session> session) {
  ABSL_RETURN_IF_ERROR(session.status());
  Response response;
  if (!session->id().empty()) *response.mutable_session() = *std::move(session);
  return response;
}

// A later attempt at a start takes the place of an earlier one.
void Record(Transaction& transaction, std::string_view id, std::string_view job_id,
            const std::optional<Purchase>& purchase) {
  if (!purchase) return;
  transaction.Execute(R"(
      INSERT INTO session_purchases (job_id, session_id, starts_at, ends_at) VALUES ($1, $2, $3, $4)
      ON CONFLICT (job_id) DO UPDATE SET starts_at = $3, ends_at = $4)",
                      {job_id, id, purchase->start, purchase->end});
}

// Only where there is no key is the payer the owner.
std::string OwningPayer(const job::v1::Caller& caller) {
  return caller.key_id().empty() ? absl::AsciiStrToLower(caller.payer()) : "";
}

std::optional<Row> FindRow(Transaction& transaction, const v1::FindSessionRequest& request) {
  const std::string& id = request.session_id();
  const std::string& label = request.label();
  if ((!id.empty() && !CheckId("session_id", id).ok()) || label.contains('\0')) return std::nullopt;
  if (!request.token().empty()) {
    return transaction.QueryOne(R"(
        SELECT sessions.* FROM session_tokens JOIN sessions ON id = session_id
        WHERE hash = $1 AND $2 IN ('', id)
          AND (lower($3) IN ('', 'anon') OR lower(label) IN ('', 'anon', lower($3))))",
                                {Bytes{crypto::Sha256({request.token()})}, id, label});
  }
  const job::v1::Caller& caller = request.caller();
  if (IsAnonymous(caller)) return std::nullopt;
  return transaction.QueryOne(R"(
      SELECT * FROM sessions
      WHERE key_id = $1 AND payer = $2 AND (id = $3 OR $3 = '' AND seen_at IS NOT NULL)
        AND (lower($4) IN ('', 'anon') OR lower(label) IN ('', 'anon', lower($4)))
      ORDER BY (lower($4) NOT IN ('', 'anon') AND lower(label) = lower($4)) DESC, sequence DESC
      LIMIT 1)",
                              {caller.key_id(), OwningPayer(caller), id, label});
}

Problem NoPlaceLeft(int64_t places, absl::Duration until_one_ends) {
  return MakeProblem(ProblemKind::kRateLimited, "too_many_sessions",
                     absl::StrCat("You may have ", places,
                                  " sessions at once here. Stop one, or wait for one to expire."),
                     until_one_ends);
}

}  // namespace

absl::StatusOr<v1::AdmitSessionResponse> Admit(Transaction& transaction,
                                               const v1::AdmitSessionRequest& request,
                                               absl::Time now, int64_t places) {
  const std::string& id = request.session_id();
  ABSL_RETURN_IF_ERROR(CheckId("session_id", id));
  if (request.epoch() < 1) return absl::InvalidArgumentError("epoch must be 1 or more");
  const job::v1::Caller& caller = request.caller();
  const std::string grant = GrantOf(caller);
  Lock(transaction, {"sessions " + grant});
  const std::vector<Row> others = transaction.Query(R"(
      SELECT * FROM sessions
      WHERE grant_name = $1 AND expires_at > $2 AND state IN ('STATE_STARTING', 'STATE_ACTIVE')
        AND id <> $3
      ORDER BY expires_at)",
                                                    {grant, now, id});
  if (std::ssize(others) >= places) {
    v1::AdmitSessionResponse response;
    *response.mutable_refusal() = NoPlaceLeft(
        places, others.empty() ? absl::Hours(1) : others.front().Time("expires_at") - now);
    for (const Row& row : others) {
      ABSL_ASSIGN_OR_RETURN(*response.add_occupants(),
                            Apply(transaction, row.Text("id"), now, [](Lifecycle&) {}));
    }
    return response;
  }
  transaction.Execute(
      R"(
      INSERT INTO sessions (id, key_id, payer, grant_name, label, state, created_at, expires_at,
                            paid_by)
      VALUES ($1, $2, $3, $4, $5, 'STATE_UNSPECIFIED', $6, $6, lower($7))
      ON CONFLICT (id) DO NOTHING)",
      {id, caller.key_id(), OwningPayer(caller), grant, request.label(), now, caller.payer()});
  return With<v1::AdmitSessionResponse>(
      Apply(transaction, id, now, [&](Lifecycle& life) { life.Admit(request.epoch(), now); }));
}

absl::StatusOr<v1::ActivateSessionResponse> Activate(Transaction& transaction,
                                                     const v1::ActivateSessionRequest& request,
                                                     absl::Time now) {
  const std::string& id = request.session_id();
  transaction.Execute("UPDATE sessions SET image = $2 WHERE id = $1", {id, request.image()});
  return With<v1::ActivateSessionResponse>(Apply(transaction, id, now, [&](Lifecycle& life) {
    Record(transaction, id, id,
           life.Activate(request.placement(), rpc::FromProto(request.ttl()), now));
  }));
}

absl::StatusOr<v1::AbandonSessionResponse> Abandon(Transaction& transaction,
                                                   const v1::AbandonSessionRequest& request,
                                                   absl::Time now) {
  return With<v1::AbandonSessionResponse>(
      Apply(transaction, request.session_id(), now,
            [&](Lifecycle& life) { life.Abandon(request.placement(), now); }));
}

absl::StatusOr<v1::IssueTokenResponse> IssueToken(Transaction& transaction,
                                                  const v1::IssueTokenRequest& request,
                                                  absl::Time now) {
  const std::string& id = request.session_id();
  v1::IssueTokenResponse response;
  response.set_token("tbs_" + absl::BytesToHexString(crypto::RandomBytes(32)));
  // The token of a session that is long forgotten opens nothing.
  ABSL_RETURN_IF_ERROR(Apply(transaction, id, now, [&](Lifecycle& life) {
                         life.delivered = true;
                         transaction.Execute(
                             "INSERT INTO session_tokens (hash, session_id) VALUES ($1, $2)",
                             {Bytes{crypto::Sha256({response.token()})}, id});
                       }).status());
  transaction.Execute(R"(
      DELETE FROM session_tokens WHERE hash IN (
        SELECT hash FROM session_tokens WHERE session_id = $1 ORDER BY sequence DESC OFFSET $2))",
                      {id, kTokensKept});
  return response;
}

absl::StatusOr<v1::FindSessionResponse> Find(Transaction& transaction,
                                             const v1::FindSessionRequest& request,
                                             absl::Time now) {
  const std::optional<Row> row = FindRow(transaction, request);
  return With<v1::FindSessionResponse>(row ? ReadSession(transaction, *row, now) : v1::Session());
}

absl::StatusOr<v1::ExtendSessionResponse> Extend(Transaction& transaction,
                                                 const v1::ExtendSessionRequest& request,
                                                 absl::Time now) {
  const std::string& id = request.session_id();
  const std::string& job_id = request.job_id();
  return With<v1::ExtendSessionResponse>(Apply(transaction, id, now, [&](Lifecycle& life) {
    if (transaction.QueryOne("SELECT FROM session_purchases WHERE job_id = $1", {job_id})) return;
    Record(transaction, id, job_id, life.Extend(rpc::FromProto(request.ttl()), now));
  }));
}

absl::StatusOr<v1::EndSessionResponse> End(Transaction& transaction,
                                           const v1::EndSessionRequest& request, absl::Time now) {
  if (request.state() != v1::STATE_STOPPED && request.state() != v1::STATE_KILLED) {
    return absl::InvalidArgumentError("state must be STATE_STOPPED or STATE_KILLED");
  }
  return With<v1::EndSessionResponse>(
      Apply(transaction, request.session_id(), now,
            [&](Lifecycle& life) { life.End(request.state(), now); }));
}

absl::StatusOr<v1::ListSessionsResponse> List(Transaction& transaction,
                                              const v1::ListSessionsRequest& request,
                                              absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(const Page page,
                        Page::Of(request.page_size(), request.page_token(), kMostPerPage));
  const std::vector<Row> rows = transaction.Query(R"(
      SELECT * FROM sessions
      WHERE sequence > $1 AND $3 IN ('', key_id) AND expires_at > $4 AND state = 'STATE_ACTIVE'
      ORDER BY sequence LIMIT $2)",
                                                  {page.after, page.size, request.key_id(), now});
  v1::ListSessionsResponse response;
  for (const Row& row : rows) {
    ABSL_ASSIGN_OR_RETURN(*response.add_sessions(), ReadSession(transaction, row, now));
  }
  response.set_next_page_token(page.NextToken(rows));
  return response;
}

absl::StatusOr<v1::PatrolSessionsResponse> Patrol(Transaction& transaction,
                                                  const v1::PatrolSessionsRequest&,
                                                  absl::Time now) {
  // One at a time, so that gateways get different sessions.
  Lock(transaction, {"session patrol"});
  ABSL_RETURN_IF_ERROR(KillBanned(transaction, now));
  // A sandbox that must close is given to everyone who asks. In turn, so that those of an executor
  // that is gone for good cannot crowd out the rest.
  const std::vector<Row> due = transaction.Query(R"(
      UPDATE sessions SET due_at = $2 WHERE id IN (
        SELECT id FROM sessions
        WHERE NOT closed AND CASE state WHEN 'STATE_STARTING' THEN expires_at <= $1
                                        WHEN 'STATE_ACTIVE' THEN due_at <= $1 ELSE true END
        ORDER BY due_at LIMIT $3)
      RETURNING id)",
                                                 {now, now + kRenewalInterval, kSessionsPerPatrol});
  v1::PatrolSessionsResponse response;
  for (const Row& row : due) {
    ABSL_ASSIGN_OR_RETURN(
        *response.add_sessions(),
        Apply(transaction, row.Text("id"), now, [&](Lifecycle& life) { life.Lapse(now); }));
  }
  for (const Row& row : transaction.Query(R"(
      SELECT job_id, starts_at, ends_at, lost_at
      FROM session_purchases JOIN sessions ON id = session_id
      WHERE owed ORDER BY random() LIMIT $1)",
                                          {kRefundsPerPatrol})) {
    const Purchase purchase{row.Time("starts_at"), row.Time("ends_at")};
    v1::UnusedTime& refund = *response.add_refunds();
    refund.set_job_id(row.Text("job_id"));
    *refund.mutable_unused() = rpc::ToProto(purchase.UnusedAt(row.Time("lost_at")));
    *refund.mutable_bought() = rpc::ToProto(purchase.end - purchase.start);
  }
  return response;
}

absl::StatusOr<v1::ReportSessionsResponse> Report(Transaction& transaction,
                                                  const v1::ReportSessionsRequest& request,
                                                  absl::Time now) {
  // Rounds lock many rows in no fixed order, and would otherwise deadlock.
  Lock(transaction, {"session patrol"});
  v1::ReportSessionsResponse response;
  for (const v1::Observation& seen : request.observations()) {
    ABSL_ASSIGN_OR_RETURN(*response.add_sessions(),
                          Apply(transaction, seen.session_id(), now, [&](Lifecycle& life) {
                            life.Observe(seen.epoch(), seen.sandbox(), now);
                          }));
  }
  for (const std::string& job_id : request.refunded_job_ids()) {
    transaction.Execute("UPDATE session_purchases SET owed = false WHERE job_id = $1", {job_id});
  }
  return response;
}

absl::Status KillBanned(Transaction& transaction, absl::Time now) {
  for (const Row& row : transaction.Query(R"(
      SELECT id FROM sessions
      WHERE expires_at > $1 AND state = 'STATE_ACTIVE' AND (
        paid_by IN (SELECT name FROM restrictions WHERE kind = 'block') OR
        lower(grant_name) IN (SELECT 'wallet:' || name FROM restrictions WHERE kind = 'block') OR
        key_id <> '' AND NOT EXISTS (
          SELECT FROM keys WHERE keys.id = key_id AND revoked_at IS NULL
                                 AND coalesce(keys.expires_at > $1, true))))",
                                          {now})) {
    ABSL_RETURN_IF_ERROR(Apply(transaction, row.Text("id"), now, [&](Lifecycle& life) {
                           life.End(v1::STATE_KILLED, now);
                         }).status());
  }
  return absl::OkStatus();
}

bool DeleteExpired(Transaction& transaction, absl::Time now) {
  // One that was never active is kept only while an attempt at it may still be under way.
  return transaction.Execute(R"(
      DELETE FROM sessions WHERE id IN (
        SELECT id FROM sessions
        WHERE closed AND (expires_at < $1 OR seen_at IS NULL AND expires_at < $2)
          AND NOT EXISTS (SELECT FROM session_purchases WHERE session_id = id AND owed)
        LIMIT $3))",
                             {now - kRetention, now - kStartingTime, kRowsPerSweep}) ==
         kRowsPerSweep;
}

}  // namespace tollbox::iam::sessions
