#include "iam-svc/sessions/sessions.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "iam-svc/decisions/subject.h"
#include "iam-svc/keys/grant.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/rows.h"
#include "libs/crypto/crypto.h"
#include "operations/problem.h"

namespace tollbox::iam::sessions {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

// Longer than an image's build is waited for, and a capture after it.
constexpr absl::Duration kStartingTime = absl::Minutes(5);
constexpr absl::Duration kRetention = absl::Hours(7 * 24);
constexpr int kTokensKept = 32;
constexpr int kMostPerPage = 1000;

absl::Status NoSuchSession() { return absl::NotFoundError("there is no session with that id"); }

// A key that is gone takes its sessions with it.
absl::StatusOr<v1::Session> ReadSession(Transaction& transaction, const Row& row, absl::Time now) {
  v1::State state{};
  if (!v1::State_Parse(row.Text("state"), &state)) {
    return absl::InternalError("a session has a state that this release does not know");
  }
  if (state <= v1::STATE_ACTIVE && row.Time("expires_at") <= now) state = v1::STATE_EXPIRED;

  v1::Session session;
  job::v1::Caller& owner = *session.mutable_owner();
  if (const std::string key_id = row.Text("key_id"); !key_id.empty()) {
    ABSL_ASSIGN_OR_RETURN(const auto key, keys::FindById(transaction, key_id, now));
    if (key) owner = CallerOf(*key);
    if (!key && state <= v1::STATE_ACTIVE) state = v1::STATE_KILLED;
    owner.set_key_id(key_id);
    owner.set_grant(row.Text("grant_name"));
  }
  owner.set_payer(row.Text("payer"));
  session.set_id(row.Text("id"));
  session.set_state(state);
  session.set_label(row.Text("label"));
  session.set_image(row.Text("image"));
  session.set_executor(row.Text("executor"));
  *session.mutable_create_time() = ToTimestamp(row.Time("created_at"));
  *session.mutable_expire_time() = ToTimestamp(row.Time("expires_at"));
  return session;
}

std::optional<Row> RowOf(Transaction& transaction, std::string_view id) {
  return transaction.QueryOne("SELECT * FROM sessions WHERE id = $1", {id});
}

template <typename Response>
absl::StatusOr<Response> Respond(Transaction& transaction, const std::optional<Row>& row,
                                 absl::Time now) {
  Response response;
  if (row) {
    ABSL_ASSIGN_OR_RETURN(*response.mutable_session(), ReadSession(transaction, *row, now));
  }
  return response;
}

// Only where there is no key is the payer the owner.
std::string OwningPayer(const job::v1::Caller& caller) {
  return caller.key_id().empty() ? absl::AsciiStrToLower(caller.payer()) : "";
}

std::optional<Row> FindRow(Transaction& transaction, const v1::FindSessionRequest& request,
                           absl::Time now) {
  const std::string& id = request.session_id();
  if (!id.empty() && !CheckId("session_id", id).ok()) return std::nullopt;
  if (!request.token().empty()) {
    return transaction.QueryOne(R"(
        SELECT sessions.* FROM session_tokens JOIN sessions ON id = session_id
        WHERE hash = $1 AND $2 IN ('', id))",
                                {Bytes{crypto::Sha256({request.token()})}, id});
  }
  if (!request.has_caller()) return RowOf(transaction, id);
  const job::v1::Caller& caller = request.caller();
  if (IsAnonymous(caller)) return std::nullopt;
  if (!id.empty()) {
    return transaction.QueryOne(
        "SELECT * FROM sessions WHERE id = $1 AND key_id = $2 AND payer = $3",
        {id, caller.key_id(), OwningPayer(caller)});
  }
  const std::string label = request.label().contains('\0') ? "" : request.label();
  return transaction.QueryOne(R"(
      SELECT * FROM sessions
      WHERE key_id = $1 AND payer = $2 AND expires_at > $3 AND state = 'STATE_ACTIVE'
      ORDER BY ($4 NOT IN ('', 'anon') AND lower(label) = lower($4)) DESC, sequence DESC LIMIT 1)",
                              {caller.key_id(), OwningPayer(caller), now, label});
}

Problem NoPlaceLeft(int64_t places, absl::Duration until_one_ends) {
  return MakeProblem(429, "too_many_sessions",
                     absl::StrCat("You may have ", places,
                                  " sessions at once here. Stop one, or wait for one to expire."),
                     until_one_ends);
}

}  // namespace

absl::StatusOr<v1::AdmitSessionResponse> Admit(Transaction& transaction,
                                               const v1::AdmitSessionRequest& request,
                                               absl::Time now, int64_t places) {
  ABSL_RETURN_IF_ERROR(CheckId("session_id", request.session_id()));
  const job::v1::Caller& caller = request.caller();
  const std::string grant = GrantOf(caller);
  Lock(transaction, {"sessions " + grant});
  const std::vector<Row> others = transaction.Query(R"(
      SELECT * FROM sessions
      WHERE grant_name = $1 AND expires_at > $2 AND state IN ('STATE_STARTING', 'STATE_ACTIVE')
        AND id <> $3
      ORDER BY expires_at)",
                                                    {grant, now, request.session_id()});
  v1::AdmitSessionResponse response;
  if (std::ssize(others) >= places) {
    *response.mutable_refusal() = NoPlaceLeft(
        places, others.empty() ? absl::Hours(1) : others.front().Time("expires_at") - now);
    for (const Row& row : others) {
      ABSL_ASSIGN_OR_RETURN(*response.add_occupants(), ReadSession(transaction, row, now));
    }
    return response;
  }
  // A later attempt at the job starts afresh, since an earlier one gave no result. But a token
  // shows that one did, and that this attempt is an older one.
  transaction.Execute(R"(
      INSERT INTO sessions (id, key_id, payer, grant_name, label, state, created_at, expires_at,
                            paid_by)
      VALUES ($1, $2, $3, $4, $5, 'STATE_STARTING', $6, $7, lower($8))
      ON CONFLICT (id) DO UPDATE SET state = 'STATE_STARTING', expires_at = $7, closed = false
      WHERE NOT EXISTS (SELECT FROM session_tokens WHERE session_id = $1))",
                      {request.session_id(), caller.key_id(), OwningPayer(caller), grant,
                       request.label(), now, now + kStartingTime, caller.payer()});
  return response;
}

absl::StatusOr<v1::ActivateSessionResponse> Activate(Transaction& transaction,
                                                     const v1::ActivateSessionRequest& request,
                                                     absl::Time now) {
  transaction.Execute(R"(
      UPDATE sessions SET state = 'STATE_ACTIVE', image = $2, executor = $3, expires_at = $4
      WHERE id = $1 AND state = 'STATE_STARTING')",
                      {request.session_id(), request.image(), request.executor(),
                       now + rpc::FromProto(request.ttl())});
  const std::optional<Row> row = RowOf(transaction, request.session_id());
  if (!row) return NoSuchSession();
  return Respond<v1::ActivateSessionResponse>(transaction, row, now);
}

absl::StatusOr<v1::IssueTokenResponse> IssueToken(Transaction& transaction,
                                                  const v1::IssueTokenRequest& request,
                                                  absl::Time) {
  v1::IssueTokenResponse response;
  response.set_token("tbs_" + absl::BytesToHexString(crypto::RandomBytes(32)));
  // The token of a session that is long forgotten opens nothing.
  transaction.Execute(
      "INSERT INTO session_tokens (hash, session_id) SELECT $1, id FROM sessions WHERE id = $2",
      {Bytes{crypto::Sha256({response.token()})}, request.session_id()});
  transaction.Execute(R"(
      DELETE FROM session_tokens WHERE hash IN (
        SELECT hash FROM session_tokens WHERE session_id = $1 ORDER BY sequence DESC OFFSET $2))",
                      {request.session_id(), kTokensKept});
  return response;
}

absl::StatusOr<v1::FindSessionResponse> Find(Transaction& transaction,
                                             const v1::FindSessionRequest& request,
                                             absl::Time now) {
  return Respond<v1::FindSessionResponse>(transaction, FindRow(transaction, request, now), now);
}

absl::StatusOr<v1::ExtendSessionResponse> Extend(Transaction& transaction,
                                                 const v1::ExtendSessionRequest& request,
                                                 absl::Time now) {
  const std::string& id = request.session_id();
  const std::optional<Row> row =
      transaction.QueryOne("SELECT * FROM sessions WHERE id = $1 FOR UPDATE", {id});
  if (!row) return NoSuchSession();
  // It may have expired while the payment was captured. Its reservation has kept its sandbox.
  if (transaction.Execute("INSERT INTO session_extensions VALUES ($1, $2) ON CONFLICT DO NOTHING",
                          {id, request.job_id()}) > 0) {
    transaction.Execute(
        "UPDATE sessions SET expires_at = $2 WHERE id = $1",
        {id, std::max(row->Time("expires_at"), now) + rpc::FromProto(request.ttl())});
  }
  return Respond<v1::ExtendSessionResponse>(transaction, RowOf(transaction, id), now);
}

absl::StatusOr<v1::EndSessionResponse> End(Transaction& transaction,
                                           const v1::EndSessionRequest& request, absl::Time now) {
  const std::string& id = request.session_id();
  if (!CheckId("session_id", id).ok()) return v1::EndSessionResponse();
  if (request.state() < v1::STATE_STOPPED || !v1::State_IsValid(request.state())) {
    return absl::InvalidArgumentError("state must be one in which a session is ended");
  }
  transaction.Execute("DELETE FROM sessions WHERE id = $1 AND state = 'STATE_STARTING'", {id});
  transaction.Execute(
      "UPDATE sessions SET state = $2 WHERE id = $1 AND state = 'STATE_ACTIVE' AND expires_at > $3",
      {id, v1::State_Name(request.state()), now});
  return Respond<v1::EndSessionResponse>(transaction, RowOf(transaction, id), now);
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

bool DeleteExpired(Transaction& transaction, absl::Time now) {
  return transaction.Execute(R"(
      DELETE FROM sessions WHERE id IN (SELECT id FROM sessions WHERE expires_at < $1 LIMIT $2))",
                             {now - kRetention, kRowsPerSweep}) == kRowsPerSweep;
}

}  // namespace tollbox::iam::sessions
