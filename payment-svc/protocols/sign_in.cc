#include "payment-svc/protocols/sign_in.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "libs/crypto/crypto.h"
#include "libs/crypto/hmac.h"
#include "libs/json/json.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kSignInValidity = absl::Minutes(5);
constexpr size_t kSaltBytes = 16;
constexpr std::string_view kSignInStatement =
    "Get new API keys and session tokens for this wallet. The old ones stop working.";

// A client compares it with the host of the URL that it asked, as its URL parser writes that.
std::string DomainOf(std::string_view url) {
  return absl::AsciiStrToLower(
      absl::StripSuffix(HostOf(url), url.starts_with("https:") ? ":443" : ":80"));
}

std::string SignInMessage(const json::Value& info, const evm::Address& wallet, int64_t chain_id) {
  return absl::StrCat(info["domain"].Text(), " wants you to sign in with your Ethereum account:\n",
                      wallet.ToString(), "\n\n", info["statement"].Text(),
                      "\n\nURI: ", info["uri"].Text(), "\nVersion: ", info["version"].Text(),
                      "\nChain ID: ", chain_id, "\nNonce: ", info["nonce"].Text(),
                      "\nIssued At: ", info["issuedAt"].Text(),
                      "\nExpiration Time: ", info["expirationTime"].Text());
}

json::Value ProofSchema() {
  json::Object properties;
  json::Array required;
  for (const char* name : {"domain", "address", "statement", "uri", "version", "chainId", "type",
                           "nonce", "issuedAt", "expirationTime", "signature"}) {
    properties.emplace_back(name, json::Object{{"type", "string"}});
    required.emplace_back(name);
  }
  return json::Object{
      {"type", "object"}, {"properties", std::move(properties)}, {"required", std::move(required)}};
}

}  // namespace

std::unexpected<Problem> RefuseSignIn(std::string_view detail) {
  return Refuse(ProblemKind::kUnauthenticated, "invalid_sign_in",
                absl::StrCat(detail, " Send no SIGN-IN-WITH-X to get a new challenge."));
}

json::Value SignInWithX::Info(std::string_view url, absl::Time issued,
                              std::string_view salt) const {
  const std::string issued_at = Rfc3339(issued);
  const std::string tag =
      crypto::HmacSha256(secret_, absl::StrCat("sign-in\n", url, "\n", issued_at, "\n", salt));
  return json::Object{{"domain", DomainOf(url)},
                      {"uri", url},
                      {"statement", kSignInStatement},
                      {"version", "1"},
                      {"nonce", absl::StrCat(salt, absl::BytesToHexString(tag.substr(0, 16)))},
                      {"issuedAt", issued_at},
                      {"expirationTime", Rfc3339(issued + kSignInValidity)}};
}

Problem SignInWithX::Challenge(std::string_view url) const {
  const json::Value chain = json::Object{{"chainId", network_.Caip2()}, {"type", "eip191"}};
  const json::Value extension = json::Object{
      {"info", Info(url, clock_(), absl::BytesToHexString(crypto::RandomBytes(kSaltBytes)))},
      {"supportedChains", json::Array{chain}},
      {"schema", ProofSchema()}};
  // The official client takes its chain from the first offer, so there is one, for nothing.
  const json::Value free = json::Object{
      {"scheme", "exact"},
      {"network", network_.Caip2()},
      {"amount", "0"},
      {"asset", network_.usdc.contract.ToString()},
      {"payTo", pay_to_.ToString()},
      {"maxTimeoutSeconds", absl::ToInt64Seconds(kSignInValidity)},
      {"extra", json::Object{{"name", network_.usdc.name}, {"version", network_.usdc.version}}}};
  const json::Value offer =
      json::Object{{"x402Version", 2},
                   {"error", "Sign-in required"},
                   {"resource", json::Object{{"url", url}, {"mimeType", "application/json"}}},
                   {"accepts", json::Array{free}},
                   {"extensions", json::Object{{"sign-in-with-x", extension}}}};
  Problem problem =
      MakeProblem(ProblemKind::kUnpaid, "sign_in_required",
                  "Sign the sign-in-with-x challenge in PAYMENT-REQUIRED, and send it "
                  "as SIGN-IN-WITH-X. This route takes no payment.");
  AddHeader(*problem.mutable_headers(), "PAYMENT-REQUIRED", absl::Base64Escape(json::Write(offer)));
  return problem;
}

Answer<SignInProof> SignInWithX::Read(std::string_view header, std::string_view url) const {
  const json::Value sent = DecodeObject(header, "").value_or(json::Value());
  const std::optional<evm::Address> wallet = evm::Address::Parse(sent["address"].Text());
  std::optional<std::string> signature = crypto::FromHex(sent["signature"].Text());
  absl::Time issued;
  if (!wallet || !signature ||
      !absl::ParseTime(absl::RFC3339_full, sent["issuedAt"].Text(), &issued, nullptr)) {
    return RefuseSignIn(
        "SIGN-IN-WITH-X must be a JSON object in base64, with the challenge's info, an EVM address "
        "and a signature in hex.");
  }
  if (sent["chainId"].Text() != network_.Caip2()) {
    return RefuseSignIn(absl::StrCat("The chainId must be ", network_.Caip2(), "."));
  }
  // The message is made of what we would have issued, never of what was sent.
  const json::Value info = Info(url, issued, sent["nonce"].Text().substr(0, 2 * kSaltBytes));
  for (const auto& [name, value] : *info.AsObject()) {
    if (crypto::SecretsEqual(sent[name].Text(), value.Text())) continue;
    return RefuseSignIn(absl::StrCat("The ", name, " is not that of a challenge from ", url, "."));
  }
  if (clock_() >= issued + kSignInValidity) return RefuseSignIn("The challenge has expired.");

  const std::string message = SignInMessage(info, *wallet, network_.usdc.chain_id);
  return SignInProof{.wallet = *wallet,
                     .digest = evm::Hash(absl::StrCat("\x19", "Ethereum Signed Message:\n",
                                                      message.size(), message)),
                     .signature = *std::move(signature),
                     .nonce = std::string(info["nonce"].Text()),
                     .expires = issued + kSignInValidity};
}

}  // namespace tollbox::payment
