#include "payment-svc/sign_in_service.h"

#include <absl/status/status_macros.h>

#include "common/postgres/column.h"
#include "common/telemetry/log.h"
#include "libs/evm/key_signature.h"

namespace tollbox::payment {
namespace {

constexpr int kMostAccountsOfWallet = 100;
// A used nonce outlasts its challenge by this much, since replicas' clocks differ.
constexpr absl::Duration kNonceMargin = absl::Hours(1);

absl::StatusOr<bool> IsWalletsOwn(const Node& node, const SignInProof& proof) {
  const auto by_key = evm::KeySignature::Verify(proof.digest, proof.signature);
  if (by_key && by_key->signer == proof.wallet) return true;
  return node.WalletAccepts(proof.wallet, proof.digest, proof.signature);
}

bool UseNonce(postgres::Transaction& sql, const SignInProof& proof, absl::Time now) {
  sql.Execute("DELETE FROM sign_ins WHERE expires_at < $1", {now - kNonceMargin});
  return sql.Execute("INSERT INTO sign_ins VALUES ($1, $2) ON CONFLICT DO NOTHING",
                     {proof.nonce, proof.expires}) == 1;
}

std::vector<std::string> AccountsOfWallet(postgres::Transaction& sql, const evm::Address& wallet) {
  const std::vector<postgres::Row> rows = sql.Query(R"(
      SELECT id FROM accounts WHERE owner = $1
      ORDER BY greatest(credited - frozen - spent, 0) DESC, kind = 'allowance' DESC, created_at DESC
      LIMIT $2)",
                                                    {wallet.ToString(), kMostAccountsOfWallet});
  return postgres::Column(rows, [](const postgres::Row& row) { return row.Text("id"); });
}

account::v1::SignInResponse NotSignedIn(Problem refusal) {
  account::v1::SignInResponse response;
  *response.mutable_refusal() = std::move(refusal);
  return response;
}

}  // namespace

Task<absl::StatusOr<account::v1::SignInResponse>> SignInService::SignIn(
    account::v1::SignInRequest request) {
  if (rails_.all().empty()) {
    co_return NotSignedIn(
        MakeProblem(ProblemKind::kNotFound, "not_found",
                    "This server takes no payments, and so knows no wallet. Ask for a key."));
  }
  const SignInWithX protocol(rails_.challenge_secret(), rails_.chain().network,
                             rails_.chain().pay_to, clock_);
  if (request.proof().empty()) co_return NotSignedIn(protocol.Challenge(request.url()));
  const Answer<SignInProof> proof = protocol.Read(request.proof(), request.url());
  if (!proof) co_return NotSignedIn(proof.error());
  CO_ASSIGN_OR_RETURN(const auto ids, co_await workers_.Run([&] { return Redeem(*proof); }));
  if (!ids) co_return NotSignedIn(ids.error());

  account::v1::SignInResponse response;
  response.set_wallet(proof->wallet.ToString());
  for (const std::string& id : *ids) {
    CO_ASSIGN_OR_RETURN(*response.add_accounts(), co_await accounts_.Describe(id));
  }
  log::Info("signed in", {{"payer", response.wallet()}});
  co_return response;
}

absl::StatusOr<Answer<std::vector<std::string>>> SignInService::Redeem(
    const SignInProof& proof) const {
  using Ids = Answer<std::vector<std::string>>;
  ABSL_ASSIGN_OR_RETURN(const bool is_own, IsWalletsOwn(rails_.node(), proof));
  if (!is_own) {
    return Ids(RefuseSignIn(
        "The signature is not that address's, on the EIP-4361 message of the challenge. A smart "
        "wallet must be deployed."));
  }
  return database_.Transact([&](postgres::Transaction& sql) -> Ids {
    if (!UseNonce(sql, proof, clock_())) return RefuseSignIn("That challenge has been used.");
    std::vector<std::string> ids = AccountsOfWallet(sql, proof.wallet);
    sql.Execute("UPDATE accounts SET keys_replaced = true WHERE id = ANY($1) AND NOT keys_replaced",
                {ids});
    return ids;
  });
}

}  // namespace tollbox::payment
