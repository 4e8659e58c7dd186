#include "iam-svc/keys/keys.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <map>
#include <ranges>

#include "common/postgres/column.h"
#include "iam-svc/keys/grant.h"
#include "iam-svc/store/rows.h"
#include "libs/crypto/crypto.h"

namespace tollbox::iam::keys {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

constexpr int kMostPerPage = 1000;
constexpr int kMostPerAccount = 100;

std::string RandomHex(size_t bytes) { return absl::BytesToHexString(crypto::RandomBytes(bytes)); }

std::string HashOf(std::string_view secret) { return crypto::Sha256({secret}); }

// Some of E2B's SDKs take only keys that start with this, so it may stand for our own prefix.
constexpr std::string_view kSdkPrefix = "e2b_";

std::string OwnSpelling(std::string_view secret) {
  return absl::ConsumePrefix(&secret, kSdkPrefix) ? absl::StrCat("tb_", secret)
                                                  : std::string(secret);
}

std::string NewSecret() { return "tb_" + RandomHex(32); }

absl::StatusOr<v1::Key> ReadKey(const Row& row) {
  v1::Key key;
  v1::Grant& grant = *key.mutable_grant();
  key.set_id(row.Text("id"));
  const std::optional<job::v1::Billing> billing = ParseBilling(row.Text("billing"));
  job::v1::NetworkPermission network{};
  if (!billing || !job::v1::NetworkPermission_Parse(row.Text("network"), &network) ||
      !grant.mutable_ceilings()->ParseFromString(row.Bytes("ceilings"))) {
    return absl::InternalError(
        absl::StrCat(key.id(), " has terms that this release does not know"));
  }
  grant.set_name(row.Text("grant_name"));
  grant.set_billing(*billing);
  grant.set_account_id(row.Text("account_id"));
  grant.set_external_protocol(row.Text("external_protocol"));
  grant.set_admin(row.Flag("admin"));
  grant.set_network(network);
  key.set_policy(row.Text("policy"));
  key.set_from_config(row.Flag("from_config"));
  *key.mutable_create_time() = ToTimestamp(row.Time("created_at"));
  if (!row.IsNull("expires_at")) *grant.mutable_expire_time() = ToTimestamp(row.Time("expires_at"));
  if (!row.IsNull("revoked_at")) *key.mutable_revoke_time() = ToTimestamp(row.Time("revoked_at"));
  return key;
}

// The id is random too, so that it says nothing about the key.
Row Save(Transaction& transaction, const NewKey& key, bool from_config, absl::Time now) {
  const v1::Grant& grant = key.grant;
  std::optional<absl::Time> expiry;
  if (grant.has_expire_time()) expiry = absl::FromUnixSeconds(grant.expire_time().seconds());
  return *transaction.QueryOne(
      R"(INSERT INTO keys (id, hash, created_at, grant_name, billing, account_id, external_protocol,
                           admin, network, ceilings, policy, from_config, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
         ON CONFLICT (hash) DO UPDATE
         SET grant_name = $4, billing = $5, account_id = $6, external_protocol = $7, admin = $8,
             network = $9, ceilings = $10, policy = $11, from_config = $12, expires_at = $13
         RETURNING *)",
      {"key_" + RandomHex(8), Bytes{HashOf(key.secret)}, now, grant.name(),
       BillingName(grant.billing()), grant.account_id(), grant.external_protocol(), grant.admin(),
       job::v1::NetworkPermission_Name(grant.network()),
       Bytes{grant.ceilings().SerializeAsString()}, key.policy, from_config, expiry});
}

absl::StatusOr<v1::Key> LockKey(Transaction& transaction, std::string_view id) {
  ABSL_RETURN_IF_ERROR(CheckId("key_id", id));
  const std::optional<Row> row =
      transaction.QueryOne("SELECT * FROM keys WHERE id = $1 FOR UPDATE", {id});
  if (row) return ReadKey(*row);
  return absl::NotFoundError("no key has that id; ids start with key_, and `keys list` shows them");
}

}  // namespace

void Import(Transaction& transaction, std::span<const NewKey> keys, absl::Time now) {
  // Replicas that start together take turns. Readers are not held up.
  transaction.ExecuteScript("LOCK TABLE keys IN EXCLUSIVE MODE");
  std::vector<std::string> ids;
  for (const NewKey& key : keys) {
    ids.push_back(Save(transaction, key, /*from_config=*/true, now).Text("id"));
  }
  transaction.Execute("DELETE FROM keys WHERE from_config AND revoked_at IS NULL AND id <> ALL($1)",
                      {ids});
}

absl::StatusOr<v1::CreateKeyResponse> Create(Transaction& transaction, const v1::Grant& grant,
                                             const std::string& policy, absl::Time now) {
  ABSL_RETURN_IF_ERROR(CheckGrant(grant));
  if (grant.has_expire_time() && grant.expire_time().seconds() <= absl::ToUnixSeconds(now)) {
    return absl::InvalidArgumentError("the expiry must be in the future");
  }
  const NewKey key{NewSecret(), grant, policy};
  v1::CreateKeyResponse response;
  response.set_api_key(key.secret);
  ABSL_ASSIGN_OR_RETURN(*response.mutable_key(),
                        ReadKey(Save(transaction, key, /*from_config=*/false, now)));
  if (!grant.account_id().empty()) {
    transaction.Execute(R"(
        DELETE FROM keys WHERE id IN (
          SELECT id FROM keys WHERE account_id = $1 AND account_id <> '' AND NOT from_config
          ORDER BY sequence DESC OFFSET $2))",
                        {grant.account_id(), kMostPerAccount});
  }
  return response;
}

absl::StatusOr<Replacement> Replace(Transaction& transaction, const v1::Grant& grant,
                                    absl::Time now) {
  Replacement replaced;
  for (const Row& row : transaction.Query(R"(
      SELECT *, revoked_at IS NULL AND coalesce(expires_at > $3, true) AS works FROM keys
      WHERE account_id = $1 AND account_id <> '' AND grant_name = $2 AND NOT from_config AND NOT admin
      ORDER BY policy <> '' OR ceilings <> '' OR network <> 'NETWORK_PERMISSION_UNSPECIFIED' DESC,
               sequence DESC
      FOR UPDATE)",
                                          {grant.account_id(), grant.name(), now})) {
    if (!row.Flag("works")) {
      replaced.dead_ids.push_back(row.Text("id"));
    } else if (replaced.kept.has_key()) {
      replaced.revoked_ids.push_back(row.Text("id"));
    } else {
      ABSL_ASSIGN_OR_RETURN(*replaced.kept.mutable_key(), ReadKey(row));
    }
  }
  // A dead key's terms are not brought back: they may be a privilege that was withdrawn.
  if (!replaced.kept.has_key()) {
    ABSL_ASSIGN_OR_RETURN(replaced.kept, Create(transaction, grant, "", now));
    return replaced;
  }
  replaced.kept.set_api_key(NewSecret());
  transaction.Execute("UPDATE keys SET hash = $2 WHERE id = $1",
                      {replaced.kept.key().id(), Bytes{crypto::Sha256({replaced.kept.api_key()})}});
  transaction.Execute("UPDATE keys SET revoked_at = $2 WHERE id = ANY($1)",
                      {replaced.revoked_ids, now});
  return replaced;
}

std::vector<Found> Find(Transaction& transaction, std::span<const std::string_view> secrets,
                        absl::Time now) {
  std::vector<std::string> hashes = postgres::Column(secrets, HashOf);
  for (const std::string_view secret : secrets) {
    if (secret.starts_with(kSdkPrefix)) hashes.push_back(HashOf(OwnSpelling(secret)));
  }
  std::map<std::string, Found> by_hash;
  for (const Row& row : transaction.Query(R"(
      SELECT * FROM keys
      WHERE hash = ANY($1) AND revoked_at IS NULL AND coalesce(expires_at > $2, true))",
                                          {postgres::BytesArray{hashes}, now})) {
    by_hash.emplace(row.Bytes("hash"), ReadKey(row));
  }
  std::vector<Found> found;
  found.reserve(secrets.size());
  for (const auto& [secret, hash] : std::views::zip(secrets, hashes)) {
    auto key = by_hash.find(hash);
    if (key == by_hash.end()) key = by_hash.find(HashOf(OwnSpelling(secret)));
    found.push_back(key == by_hash.end() ? Found(std::nullopt) : key->second);
  }
  return found;
}

Found FindById(Transaction& transaction, std::string_view id, absl::Time now) {
  const std::optional<Row> row = transaction.QueryOne(
      "SELECT * FROM keys WHERE id = $1 AND revoked_at IS NULL AND coalesce(expires_at > $2, true)",
      {id, now});
  if (!row) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(v1::Key key, ReadKey(*row));
  return key;
}

absl::StatusOr<v1::ListKeysResponse> List(Transaction& transaction,
                                          const v1::ListKeysRequest& request, absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(const Page page,
                        Page::Of(request.page_size(), request.page_token(), kMostPerPage));
  const std::vector<Row> rows = transaction.Query(
      R"(SELECT * FROM keys
         WHERE sequence > $1 AND ($3 OR (revoked_at IS NULL AND coalesce(expires_at > $4, true)))
         ORDER BY sequence LIMIT $2)",
      {page.after, page.size, request.show_inactive(), now});
  v1::ListKeysResponse response;
  for (const Row& row : rows) {
    ABSL_ASSIGN_OR_RETURN(*response.add_keys(), ReadKey(row));
  }
  response.set_next_page_token(page.NextToken(rows));
  return response;
}

absl::StatusOr<v1::Key> Revoke(Transaction& transaction, std::string_view id, absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(const v1::Key key, LockKey(transaction, id));
  if (key.from_config() && key.grant().admin()) {
    return absl::FailedPreconditionError(
        "that admin key is in the config; replace it there, and restart iam-svc");
  }
  return ReadKey(*transaction.QueryOne(
      "UPDATE keys SET revoked_at = coalesce(revoked_at, $2) WHERE id = $1 RETURNING *",
      {id, now}));
}

absl::StatusOr<v1::Key> SetPolicy(Transaction& transaction, std::string_view id,
                                  std::string_view policy) {
  ABSL_ASSIGN_OR_RETURN(const v1::Key key, LockKey(transaction, id));
  if (key.from_config()) {
    return absl::FailedPreconditionError("that key is in the config; set its policy_file there");
  }
  return ReadKey(
      *transaction.QueryOne("UPDATE keys SET policy = $2 WHERE id = $1 RETURNING *", {id, policy}));
}

}  // namespace tollbox::iam::keys
