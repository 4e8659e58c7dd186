#include "iam-svc/sessions/recovery.h"

#include <absl/status/status_macros.h>

#include "iam-svc/keys/keys.h"
#include "iam-svc/sessions/records.h"
#include "iam-svc/sessions/snapshots.h"
#include "iam-svc/store/rows.h"
#include "libs/policy/decide.h"

namespace tollbox::iam::sessions {
namespace {

using postgres::Row;
using postgres::Transaction;

// Gives the account's one key from now on, which has all that its other keys had.
absl::StatusOr<iam::v1::CreateKeyResponse> ReplaceKeysOf(Transaction& transaction,
                                                         const std::string& account_id,
                                                         const std::string& wallet_grant,
                                                         absl::Time now) {
  iam::v1::Grant grant;
  grant.set_name(wallet_grant);
  grant.set_billing(job::v1::BILLING_ACCOUNT);
  grant.set_account_id(account_id);
  ABSL_ASSIGN_OR_RETURN(keys::Replacement replaced, keys::Replace(transaction, grant, now));
  // A dead key's sessions have ended with it, and must not come back before the patrol sees that.
  transaction.Execute(R"(
      WITH moved AS (
        UPDATE sessions SET key_id = $1 WHERE key_id = ANY($2) OR key_id = ANY($3) AND closed)
      UPDATE snapshots SET key_id = $1 WHERE key_id = ANY($2) OR key_id = ANY($3))",
                      {replaced.kept.key().id(), replaced.revoked_ids, replaced.dead_ids});
  return std::move(replaced.kept);
}

absl::Status RenewToken(Transaction& transaction, const std::string& session_id, absl::Time now,
                        v1::RecoverWalletResponse& response) {
  if (response.tokens().contains(session_id)) return absl::OkStatus();
  v1::IssueTokenRequest request;
  request.set_session_id(session_id);
  ABSL_ASSIGN_OR_RETURN(const v1::IssueTokenResponse issued, IssueToken(transaction, request, now));
  (*response.mutable_tokens())[session_id] = issued.token();
  return absl::OkStatus();
}

// Adds what a key, or the wallet itself, owns. An ended session's token still opens its snapshots,
// so all earlier tokens go.
absl::Status AddBelongings(Transaction& transaction, const job::v1::Caller& owner, absl::Time now,
                           v1::RecoverWalletResponse& response) {
  transaction.Execute(R"(
      DELETE FROM session_tokens USING sessions WHERE id = session_id AND key_id = $1 AND payer = $2)",
                      {owner.key_id(), OwningPayer(owner)});
  for (const Row& row : transaction.Query(R"(
      SELECT * FROM sessions
      WHERE key_id = $1 AND payer = $2 AND NOT closed AND state IN ('STATE_ACTIVE', 'STATE_PAUSED')
      ORDER BY sequence)",
                                          {owner.key_id(), OwningPayer(owner)})) {
    ABSL_ASSIGN_OR_RETURN(v1::Session session, ReadSession(transaction, row, now));
    if (session.state() != v1::STATE_ACTIVE && session.state() != v1::STATE_PAUSED) continue;
    ABSL_RETURN_IF_ERROR(RenewToken(transaction, session.id(), now, response));
    *response.add_sessions() = std::move(session);
  }
  v1::FindSnapshotsRequest request;
  *request.mutable_owner() = owner;
  ABSL_ASSIGN_OR_RETURN(const auto found, FindSnapshots(transaction, request, now));
  for (const v1::Snapshot& snapshot : found.snapshots()) {
    ABSL_RETURN_IF_ERROR(RenewToken(transaction, snapshot.session_id(), now, response));
    *response.add_snapshots() = snapshot;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::RecoverWalletResponse> RecoverWallet(Transaction& transaction,
                                                        const v1::RecoverWalletRequest& request,
                                                        absl::Time now) {
  ABSL_RETURN_IF_ERROR(CheckId("wallet", request.wallet()));
  const std::string grant = policy::WalletGrant(request.wallet());
  Lock(transaction, {"recovery " + grant});
  v1::RecoverWalletResponse response;
  for (const std::string& account_id : request.account_ids()) {
    ABSL_ASSIGN_OR_RETURN(const auto key, ReplaceKeysOf(transaction, account_id, grant, now));
    (*response.mutable_api_keys())[account_id] = key.api_key();
    job::v1::Caller holder;
    holder.set_key_id(key.key().id());
    ABSL_RETURN_IF_ERROR(AddBelongings(transaction, holder, now, response));
  }
  job::v1::Caller wallet;
  wallet.set_payer(request.wallet());
  ABSL_RETURN_IF_ERROR(AddBelongings(transaction, wallet, now, response));
  return response;
}

}  // namespace tollbox::iam::sessions
