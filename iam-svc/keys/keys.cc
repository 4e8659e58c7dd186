#include "iam-svc/keys/keys.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "libs/crypto/crypto.h"

namespace tollbox::iam {
namespace {

using postgres::Bytes;
using postgres::Transaction;

std::string BillingName(job::v1::Billing billing) {
  return absl::AsciiStrToLower(absl::StripPrefix(job::v1::Billing_Name(billing), "BILLING_"));
}

// Random, so that it says nothing about the key.
std::string NewKeyId() { return "key_" + absl::BytesToHexString(crypto::RandomBytes(8)); }

}  // namespace

std::optional<job::v1::Billing> ParseBilling(std::string_view name) {
  for (const job::v1::Billing billing : {job::v1::BILLING_INTERNAL, job::v1::BILLING_PER_CALL}) {
    if (name == BillingName(billing)) return billing;
  }
  return std::nullopt;
}

absl::Status Keys::Import(std::span<const ConfiguredKey> keys, absl::Time now) {
  return database_.Transact([&](Transaction& transaction) {
    // Replicas that start together take turns. Readers are not held up.
    transaction.ExecuteScript("LOCK TABLE keys IN EXCLUSIVE MODE");
    transaction.Execute(
        "UPDATE keys SET revoked_at = $1 WHERE source = 'config' AND revoked_at IS NULL", {now});
    for (const ConfiguredKey& key : keys) {
      transaction.Execute(
          R"(INSERT INTO keys (id, hash, grant_name, billing, admin, source, created_at)
             VALUES ($1, $2, $3, $4, $5, 'config', $6)
             ON CONFLICT (hash) DO UPDATE
             SET grant_name = $3, billing = $4, admin = $5, source = 'config', revoked_at = NULL)",
          {NewKeyId(), Bytes{crypto::Sha256({key.secret})}, key.grant, BillingName(key.billing),
           key.admin, now});
    }
  });
}

absl::StatusOr<std::optional<job::v1::Caller>> Keys::Find(std::string_view secret) {
  const auto select = [&](Transaction& transaction) {
    return transaction.Query(
        "SELECT id, grant_name, billing, admin FROM keys WHERE hash = $1 AND revoked_at IS NULL",
        {Bytes{crypto::Sha256({secret})}});
  };
  ABSL_ASSIGN_OR_RETURN(const std::vector<postgres::Row> rows, database_.Transact(select));
  if (rows.empty()) return std::nullopt;
  const postgres::Row& row = rows.front();
  const std::optional<job::v1::Billing> billing = ParseBilling(row.Text("billing"));
  if (!billing) {
    return absl::InternalError(
        absl::StrCat(row.Text("id"), " has a way of paying that this release does not know"));
  }
  job::v1::Caller caller;
  caller.set_key_id(row.Text("id"));
  caller.set_grant(row.Text("grant_name"));
  caller.set_billing(*billing);
  caller.set_admin(row.Flag("admin"));
  return caller;
}

}  // namespace tollbox::iam
