#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/postgres/transaction.h"
#include "tollbox/iam/v1/iam.pb.h"

// API keys, stored hashed. Nothing is cached, so a change holds at once on every replica.
namespace tollbox::iam::keys {

struct NewKey {
  std::string secret;
  v1::Grant grant;
  // As Caller.policy.
  std::string policy = {};
};

// Makes these the configuration's keys: any other that it once held stops working. A key keeps its
// id, and one that was revoked stays so. REQUIRES: no two have the same secret.
void Import(postgres::Transaction& transaction, std::span<const NewKey> keys, absl::Time now);

// An account's holder can ask for keys at no cost, so only its latest 100 are kept.
// InvalidArgument: the grant is not valid, or has expired already.
absl::StatusOr<v1::CreateKeyResponse> Create(postgres::Transaction& transaction,
                                             const v1::Grant& grant, const std::string& policy,
                                             absl::Time now);

struct Replacement {
  v1::CreateKeyResponse kept;
  // Those that worked until now, and those that were revoked or had expired before.
  std::vector<std::string> revoked_ids;
  std::vector<std::string> dead_ids;
};
// Leaves the grant's account with one key of that name, which has a new secret. If any still works,
// this is one of them, so that the terms which an operator gave it hold. Keys from the
// configuration, and admin keys, are left alone.
absl::StatusOr<Replacement> Replace(postgres::Transaction& transaction, const v1::Grant& grant,
                                    absl::Time now);

// Nothing, for a key that is unknown, revoked or expired. `e2b_X` is also a spelling of `tb_X`.
using Found = absl::StatusOr<std::optional<v1::Key>>;
std::vector<Found> Find(postgres::Transaction& transaction,
                        std::span<const std::string_view> secrets, absl::Time now);
Found FindById(postgres::Transaction& transaction, std::string_view id, absl::Time now);
absl::StatusOr<v1::ListKeysResponse> List(postgres::Transaction& transaction,
                                          const v1::ListKeysRequest& request, absl::Time now);

// A repeat changes nothing. FailedPrecondition: it is an admin key from the configuration, and
// might be the last way in.
absl::StatusOr<v1::Key> Revoke(postgres::Transaction& transaction, std::string_view id,
                               absl::Time now);
// FailedPrecondition: the key is the configuration's.
absl::StatusOr<v1::Key> SetPolicy(postgres::Transaction& transaction, std::string_view id,
                                  std::string_view policy);

}  // namespace tollbox::iam::keys
