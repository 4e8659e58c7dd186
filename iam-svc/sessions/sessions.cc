#include "iam-svc/sessions/sessions.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/rpc/time.h"
#include "iam-svc/decisions/subject.h"
#include "iam-svc/sessions/quotas.h"
#include "iam-svc/sessions/records.h"
#include "iam-svc/sessions/snapshots.h"
#include "iam-svc/store/rows.h"
#include "libs/crypto/crypto.h"
#include "operations/problem.h"

namespace tollbox::iam::sessions {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

constexpr int kTokensKept = 32;
constexpr int kMostPerPage = 1000;

// A later attempt at a start takes the place of an earlier one.
void RecordPurchase(Transaction& transaction, std::string_view id, std::string_view job_id,
                    absl::Duration bought) {
  transaction.Execute(R"(
      INSERT INTO session_purchases (job_id, session_id, bought_us) VALUES ($1, $2, $3)
      ON CONFLICT (job_id) DO UPDATE SET bought_us = $3)",
                      {job_id, id, absl::ToInt64Microseconds(bought)});
}

std::optional<Row> FindRow(Transaction& transaction, const v1::FindSessionRequest& request) {
  const std::string& id = request.session_id();
  const std::string& label = request.label();
  if ((!id.empty() && !CheckId("session_id", id).ok()) || label.contains('\0')) return std::nullopt;
  if (request.again()) return transaction.QueryOne("SELECT * FROM sessions WHERE id = $1", {id});
  if (!request.token().empty()) {
    return transaction.QueryOne(R"(
        SELECT sessions.* FROM session_tokens JOIN sessions ON id = session_id
        WHERE hash = $1 AND $2 IN ('', id) AND kind = $4
          AND (lower($3) IN ('', 'anon') OR lower(label) IN ('', 'anon', lower($3))))",
                                {Bytes{crypto::Sha256({request.token()})}, id, label,
                                 v1::TokenKind_Name(request.token_kind())});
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

// Gives a refusal if the grant's other sessions take all of its places.
absl::StatusOr<std::optional<Problem>> CheckPlaces(Transaction& transaction, std::string_view id,
                                                   const std::string& grant, int64_t places,
                                                   absl::Time now) {
  Lock(transaction, {"sessions " + grant});
  int64_t taken = 0;
  absl::Duration until_one_ends = absl::Hours(1);
  for (const Row& row :
       transaction.Query("SELECT * FROM sessions WHERE grant_name = $1 AND NOT closed AND id <> $2",
                         {grant, id})) {
    ABSL_ASSIGN_OR_RETURN(Lifecycle life, LifecycleOf(row));
    life.Lapse(now);
    if (life.HasEnded() || life.StateAt(now) == v1::STATE_EXPIRED) continue;
    ++taken;
    until_one_ends = std::min(until_one_ends, life.ExpiryAt(now) - now);
  }
  if (taken < places) return std::nullopt;
  return MakeProblem(ProblemKind::kRateLimited, "too_many_sessions",
                     absl::StrCat("You may have ", places,
                                  " sessions at once here, paused ones included. Stop one, or wait "
                                  "for one to expire."),
                     std::max(until_one_ends, absl::Seconds(1)));
}

v1::AdmitSessionResponse NotAdmitted(Problem refusal) {
  v1::AdmitSessionResponse response;
  *response.mutable_refusal() = std::move(refusal);
  return response;
}

// Records a start that has a place and room. `origin` is empty if it starts with no files.
absl::StatusOr<v1::Session> Enter(Transaction& transaction, const v1::AdmitSessionRequest& request,
                                  const v1::Snapshot& origin, absl::Time now) {
  const std::string& id = request.session_id();
  const job::v1::Caller& caller = request.caller();
  const v1::Terms& terms = request.terms();
  const std::string& image = request.image().empty() ? origin.image() : request.image();
  transaction.Execute(R"(
      INSERT INTO sessions (id, key_id, payer, grant_name, label, image, state, created_at,
                            expires_at, paid_by)
      VALUES ($1, $2, $3, $4, $5, $6, 'STATE_UNSPECIFIED', $7, $7, lower($8))
      ON CONFLICT (id) DO NOTHING)",
                      {id, caller.key_id(), OwningPayer(caller), GrantOf(caller), request.label(),
                       image.empty() ? "default" : image, now, caller.payer()});
  return Apply(transaction, id, now, [&](Lifecycle& life) {
    if (!life.Admit(request.epoch(), terms.pause_on_expiry(), now)) return;
    transaction.Execute(
        "UPDATE sessions SET terms = $2, room_bytes = $3, snapshot_id = $4 WHERE id = $1",
        {id, Bytes{terms.SerializeAsString()}, terms.room_bytes(), origin.id()});
    WriteManifest(transaction, id, origin.manifest());
  });
}

}  // namespace

absl::StatusOr<v1::AdmitSessionResponse> Admit(Transaction& transaction,
                                               const v1::AdmitSessionRequest& request,
                                               absl::Time now, const Options& options) {
  const std::string& id = request.session_id();
  ABSL_RETURN_IF_ERROR(CheckId("session_id", id));
  if (request.epoch() < 1) return absl::InvalidArgumentError("epoch must be 1 or more");
  std::optional<v1::Snapshot> origin = v1::Snapshot();
  if (!request.snapshot_id().empty()) {
    ABSL_ASSIGN_OR_RETURN(origin, HoldSnapshot(transaction, request, now));
  }
  if (!origin) {
    return NotAdmitted(MakeProblem(
        ProblemKind::kNotFound, "not_found",
        "There is no such snapshot of yours. Check its id, and that it has not expired."));
  }
  const std::string grant = GrantOf(request.caller());
  const int64_t places = request.caller().billing() == job::v1::BILLING_INTERNAL
                             ? options.places_per_internal_grant
                             : options.places_per_caller;
  ABSL_ASSIGN_OR_RETURN(std::optional<Problem> refusal,
                        CheckPlaces(transaction, id, grant, places, now));
  if (!refusal) {
    refusal =
        CheckRoom(transaction, {grant, id, request.terms().room_bytes()}, request.quotas(), now);
  }
  if (refusal) return NotAdmitted(*std::move(refusal));

  v1::AdmitSessionResponse response;
  ABSL_ASSIGN_OR_RETURN(*response.mutable_session(), Enter(transaction, request, *origin, now));
  if (origin->has_manifest()) *response.mutable_manifest() = origin->manifest();
  return response;
}

absl::StatusOr<v1::ActivateSessionResponse> Activate(Transaction& transaction,
                                                     const v1::ActivateSessionRequest& request,
                                                     absl::Time now) {
  const std::string& id = request.session_id();
  const absl::Duration ttl = rpc::FromProto(request.ttl());
  return With<v1::ActivateSessionResponse>(Apply(transaction, id, now, [&](Lifecycle& life) {
    if (!life.Activate(request.placement(), ttl, now)) return;
    if (request.has_timeout()) life.SetTimeout(rpc::FromProto(request.timeout()), now);
    RecordPurchase(transaction, id, id, ttl);
    WriteIsolation(transaction, id, request.isolation());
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
        SELECT hash FROM session_tokens WHERE session_id = $1 AND kind = 'TOKEN_KIND_UNSPECIFIED'
        ORDER BY sequence DESC OFFSET $2))",
                      {id, kTokensKept});
  return response;
}

absl::StatusOr<v1::AddSdkTokensResponse> AddSdkTokens(Transaction& transaction,
                                                      const v1::AddSdkTokensRequest& request,
                                                      absl::Time now) {
  const std::string& id = request.session_id();
  const auto add = [&](Lifecycle& life) {
    life.delivered = true;
    transaction.Execute(R"(
        INSERT INTO session_tokens (session_id, hash, kind)
        VALUES ($1, $2, 'TOKEN_KIND_ACCESS'), ($1, $3, 'TOKEN_KIND_TRAFFIC') ON CONFLICT DO NOTHING)",
                        {id, Bytes{crypto::Sha256({request.access_token()})},
                         Bytes{crypto::Sha256({request.traffic_token()})}});
  };
  ABSL_RETURN_IF_ERROR(Apply(transaction, id, now, add).status());
  return v1::AddSdkTokensResponse();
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
  const absl::Duration ttl = rpc::FromProto(request.ttl());
  return With<v1::ExtendSessionResponse>(Apply(transaction, id, now, [&](Lifecycle& life) {
    if (transaction.QueryOne("SELECT FROM session_purchases WHERE job_id = $1", {job_id})) return;
    if (life.Extend(ttl, now)) RecordPurchase(transaction, id, job_id, ttl);
  }));
}

absl::StatusOr<v1::SetTimeoutResponse> SetTimeout(Transaction& transaction,
                                                  const v1::SetTimeoutRequest& request,
                                                  absl::Time now) {
  const absl::Duration timeout = rpc::FromProto(request.timeout());
  return With<v1::SetTimeoutResponse>(
      Apply(transaction, request.session_id(), now, [&](Lifecycle& life) {
        if (request.may_shorten() || timeout > life.TimeLeft(now)) life.SetTimeout(timeout, now);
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
      WHERE sequence > $1 AND $3 IN ('', key_id) AND NOT closed
        AND state IN ('STATE_ACTIVE', 'STATE_PAUSED')
      ORDER BY sequence LIMIT $2)",
                                                  {page.after, page.size, request.key_id()});
  v1::ListSessionsResponse response;
  for (const Row& row : rows) {
    ABSL_ASSIGN_OR_RETURN(const Lifecycle life, LifecycleOf(row));
    if (life.StateAt(now) != life.state) continue;
    ABSL_ASSIGN_OR_RETURN(*response.add_sessions(), ReadSession(transaction, row, now));
  }
  response.set_next_page_token(page.NextToken(rows));
  return response;
}

}  // namespace tollbox::iam::sessions
