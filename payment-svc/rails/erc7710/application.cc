#include "payment-svc/rails/erc7710/application.h"

#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "libs/evm/abi.h"

namespace tollbox::payment {
namespace {

using json::Object;

constexpr absl::Duration kLongestProof = absl::Hours(1);
constexpr size_t kMaxProofBytes = 4096;

evm::Domain ProofDomain(int64_t chain_id, const evm::Address& manager) {
  return {"Tollbox", "1", chain_id, manager};
}

std::unexpected<Problem> Invalid(const auto&... words) {
  return Refuse(ProblemKind::kInvalid, "invalid_request", absl::StrCat(words...));
}

int64_t SecondsIn(const json::Value& value) {
  return value.AsInteger().value_or(
      evm::Word::ParseDecimal(value.Text()).value_or(evm::Word()).Saturated());
}

// Each of a wallet's calls reads all of its allowances, and none is ever deleted.
std::optional<Problem> ObstacleToAnother(postgres::Transaction& sql, const std::string& rail,
                                         const std::string& wallet, absl::Time now) {
  constexpr int kMost = 100;
  constexpr absl::Duration kPeriod = absl::Hours(30 * 24);
  const postgres::Row recent = *sql.QueryOne(R"(
      SELECT count(*), min(created_at) AS oldest FROM allowances JOIN accounts USING (id)
      WHERE rail = $1 AND wallet = $2 AND created_at > $3)",
                                             {rail, wallet, now - kPeriod});
  if (recent.Integer("count") < kMost) return std::nullopt;
  return MakeProblem(ProblemKind::kRateLimited, "rate_limited",
                     "A wallet may open 100 allowances in 30 days. For another key to one that it "
                     "has, send that delegation again.",
                     recent.Time("oldest") + kPeriod - now);
}

}  // namespace

Answer<Application> Application::Read(const json::Value& body, const erc7710::Terms& terms,
                                      int64_t chain_id, std::string_view url, absl::Time now) {
  const std::optional<std::string> context = crypto::FromHex(body["permissionContext"].Text());
  if (!context) return Invalid("permissionContext must be a signed delegation: 0x and hex digits.");
  const std::optional<evm::Address> delegator = evm::Address::Parse(body["delegator"].Text());
  if (!delegator) return Invalid("delegator must be the address of the paying wallet.");
  std::optional<std::string> signature = crypto::FromHex(body["proof"]["signature"].Text());
  if (!signature || signature->size() > kMaxProofBytes) {
    return Invalid(
        "proof.signature must be the wallet's signature, in hex, on the message that "
        "GET /allowances describes.");
  }
  const int64_t expires = SecondsIn(body["proof"]["expires"]);
  if (expires <= absl::ToUnixSeconds(now) || expires > absl::ToUnixSeconds(now + kLongestProof)) {
    return Invalid("proof.expires must be a time within the next hour, in Unix seconds.");
  }

  Answer<erc7710::Grant> grant = erc7710::Grant::Read(*context, terms);
  if (!grant) return std::unexpected(std::move(grant.error()));
  if (grant->wallet != *delegator) {
    return Invalid("delegator must be the delegation's own, ", grant->wallet.ToString(), ".");
  }
  const evm::Word digest =
      ProofDomain(chain_id, terms.contracts.manager)
          .Digest("AllowanceProof(string url,bytes permissionContext,uint256 expires)",
                  {evm::Hash(url), evm::Hash(*context), evm::Word(expires)});
  return Application{*std::move(grant), digest, *std::move(signature)};
}

json::Value DescribeProof(int64_t chain_id, const evm::Address& manager, std::string_view url) {
  const evm::Domain domain = ProofDomain(chain_id, manager);
  const json::Array members = {Object{{"name", "url"}, {"type", "string"}},
                               Object{{"name", "permissionContext"}, {"type", "bytes"}},
                               Object{{"name", "expires"}, {"type", "uint256"}}};
  return Object{{"domain", Object{{"name", domain.name},
                                  {"version", domain.version},
                                  {"chainId", domain.chain_id},
                                  {"verifyingContract", domain.contract.ToString()}}},
                {"types", Object{{"AllowanceProof", members}}},
                {"primaryType", "AllowanceProof"},
                {"message", Object{{"url", url}}}};
}

Answer<std::string> OpenAllowance(postgres::Transaction& sql, const AllowanceRules& rules,
                                  const erc7710::Grant& grant, const Observation& seen,
                                  absl::Time now) {
  const std::string wallet = grant.wallet.ToString();
  LockAllowances(sql, wallet);
  // A wallet whose owner changed signs the same delegation anew, so the newest context counts.
  if (const auto known = sql.QueryOne(
          R"(
      UPDATE allowances SET context = $3, due_at = $4 WHERE rail = $1 AND delegation_hash = $2
      RETURNING id)",
          {rules.rail, grant.hash.ToHex(), postgres::Bytes{grant.context}, now})) {
    return known->Text("id");
  }
  if (const auto obstacle = ObstacleToAnother(sql, rules.rail, wallet, now)) {
    return std::unexpected(*obstacle);
  }
  std::string id = crypto::RandomUuid();
  const bool expires = grant.expires != absl::InfiniteFuture();
  sql.Execute(
      R"(
      WITH opened AS (
        INSERT INTO accounts (id, kind, owner, created_at) VALUES ($1, 'allowance', $4, $15))
      INSERT INTO allowances (id, rail, delegate, wallet, delegation_hash, context, daily_limit,
                              starts_at, expires_at, block, block_time, redeemable, available,
                              wallet_balance, checked_at, due_at)
      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $15))",
      {id, rules.rail, rules.delegate, wallet, grant.hash.ToHex(), postgres::Bytes{grant.context},
       grant.daily_limit, grant.starts, expires ? std::optional(grant.expires) : std::nullopt,
       seen.block, seen.time, seen.redeemable, seen.available, seen.wallet_balance, now});
  return id;
}

}  // namespace tollbox::payment
