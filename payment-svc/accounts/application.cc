#include "payment-svc/accounts/application.h"

#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "libs/evm/abi.h"

namespace tollbox::payment {
namespace {

using json::Object;

constexpr absl::Duration kLongestProof = absl::Hours(1);
constexpr size_t kMaxSignatureBytes = 4096;

evm::Domain ProofDomain(int64_t chain_id, const evm::Address& manager) {
  return {"Tollbox", "1", chain_id, manager};
}

std::unexpected<Problem> Invalid(const auto&... words) {
  return Refuse(400, "invalid_request", absl::StrCat(words...));
}

int64_t SecondsIn(const json::Value& value) {
  return value.AsInteger().value_or(
      evm::Word::ParseDecimal(value.Text()).value_or(evm::Word()).Saturated());
}

}  // namespace

Answer<Application> Application::Read(const json::Value& body, const erc7710::Terms& terms,
                                      int64_t chain_id, std::string_view url, absl::Time now) {
  const std::optional<std::string> context = crypto::FromHex(body["permissionContext"].Text());
  if (!context) return Invalid("permissionContext must be a signed delegation: 0x and hex digits.");
  const std::optional<evm::Address> delegator = evm::Address::Parse(body["delegator"].Text());
  if (!delegator) return Invalid("delegator must be the address of the paying wallet.");
  std::optional<std::string> signature = crypto::FromHex(body["proof"]["signature"].Text());
  if (!signature || signature->size() > kMaxSignatureBytes) {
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

}  // namespace tollbox::payment
