#include "cli/client/receipt.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>

#include "libs/crypto/crypto.h"
#include "libs/tlog/digest.h"
#include "libs/tlog/merkle.h"
#include "operations/catalog/catalog.h"
#include "operations/catalog/envelope.h"

namespace tollbox::cli {
namespace {

absl::Status NotVerified(std::string_view reason) {
  return absl::UnauthenticatedError(absl::StrCat("NOT VERIFIED: ", reason));
}

absl::StatusOr<tlog::VerifierKey> SignerOf(const json::Value& proof, const tlog::VerifierKey& key) {
  ABSL_ASSIGN_OR_RETURN(const tlog::Proof parsed, tlog::ParseProof(proof["tlogProof"].Text()));
  return FollowHandovers(key, proof["handovers"]).SignerOf(parsed.checkpoint);
}

// No digest covers the envelope, but the receipt has the payment too. A member that the reply lacks
// claims nothing.
absl::Status CheckPayment(const json::Value& payment, const json::Value& reply) {
  struct Claim {
    std::string_view name;
    json::Value said, logged;
  };
  const json::Value charge =
      json::Object{{"amountAtomic", payment["amount"]}, {"asset", "USDC"}, {"decimals", 6}};
  for (const auto& [name, said, logged] :
       {Claim{"paymentProtocol", reply["paymentProtocol"], payment["protocol"]},
        Claim{"charged", reply["charged"], payment["amount"].Text() != "0"},
        Claim{"receipt.customerCharge", reply["receipt"]["customerCharge"], charge}}) {
    if (said.IsNull() || json::Canonical(said) == json::Canonical(logged)) continue;
    return NotVerified(absl::StrCat("the reply's ", name, " differs from the receipt, which has ",
                                    json::Canonical(logged)));
  }
  return absl::OkStatus();
}

}  // namespace

bool IsProofHash(std::string_view text) {
  return crypto::FromHex(text).value_or("").size() == tlog::kHashBytes;
}

absl::Status GaveNo(std::string_view what, const Reply& reply) {
  const std::string problem = absl::StrCat("the gateway gave no ", what, ": ", reply.Problem());
  return reply.status >= 500 || reply.status == 429 ? absl::UnavailableError(problem)
                                                    : NotVerified(problem);
}

absl::StatusOr<json::Value> FetchHandovers(const Gateway& gateway) {
  ABSL_ASSIGN_OR_RETURN(const Reply reply, gateway.Send({.route = "/log/handovers"}));
  if (!reply.ok()) return GaveNo("handovers", reply);
  return reply.json["handovers"];
}

tlog::KeyChain FollowHandovers(const tlog::VerifierKey& pinned, const json::Value& handovers) {
  tlog::KeyChain chain(pinned);
  if (handovers.AsArray() == nullptr) return chain;
  for (const json::Value& handover : *handovers.AsArray()) {
    chain.Follow(handover["receipt"].Text(), handover["tlogProof"].Text());
  }
  return chain;
}

absl::StatusOr<json::Value> FetchProof(const Gateway& gateway, std::string_view proof_hash) {
  if (!IsProofHash(proof_hash)) {
    return absl::InvalidArgumentError("a proofHash is 0x and 64 hex digits");
  }
  ABSL_ASSIGN_OR_RETURN(const Reply reply,
                        gateway.Send({.route = "/proofs/" + absl::AsciiStrToLower(proof_hash)}));
  if (!reply.ok()) return GaveNo("proof", reply);
  // Fetched second, so that they reach the proof's key.
  ABSL_ASSIGN_OR_RETURN(const json::Value handovers, FetchHandovers(gateway));
  return json::Object{{"receipt", reply.json["receipt"]},
                      {"tlogProof", reply.json["tlogProof"]},
                      {"handovers", handovers}};
}

bool IsUnderKey(const json::Value& proof, const tlog::VerifierKey& key) {
  return SignerOf(proof, key).ok();
}

absl::StatusOr<ProvedReceipt> CheckProof(const json::Value& proof, std::string_view proof_hash,
                                         const tlog::VerifierKey& key) {
  const std::string hash = absl::AsciiStrToLower(proof_hash);
  const std::string_view entry = proof["receipt"].Text();
  if (crypto::ToHex(tlog::LeafHash(entry)) != hash) {
    return NotVerified("the proof is of a receipt with another hash");
  }
  const absl::StatusOr<tlog::VerifierKey> signer = SignerOf(proof, key);
  if (!signer.ok()) return NotVerified(signer.status().message());
  const auto inclusion = tlog::VerifyProof(entry, proof["tlogProof"].Text(), *signer);
  if (!inclusion.ok()) return NotVerified(inclusion.status().message());
  const auto receipt = json::Parse(entry);
  if (!receipt.ok()) return NotVerified("the log's entry is not JSON");
  return ProvedReceipt{hash, *receipt, *inclusion, signer->ToString()};
}

absl::StatusOr<std::string> ProofHashOf(const json::Value& reply) {
  // The salt has the same form. One of another length could hide a part of the text.
  if (IsProofHash(reply["proofHash"].Text()) && IsProofHash(reply["proofSalt"].Text())) {
    return std::string(reply["proofHash"].Text());
  }
  return absl::InvalidArgumentError(
      "the reply is not a job's: it needs a proofHash and a proofSalt, each 0x and 64 hex digits");
}

absl::Status CheckExchange(const json::Value& receipt, const json::Value& request,
                           const json::Value& reply) {
  ABSL_RETURN_IF_ERROR(ProofHashOf(reply).status());
  const std::string salt = crypto::FromHex(reply["proofSalt"].Text()).value_or("");
  const auto covers = [&](std::string_view field, std::string_view text) {
    return crypto::FromHex(receipt[field].Text()) == tlog::SaltedDigest(salt, text);
  };
  if (receipt["kind"].Text() != "job" || receipt["jobId"] != reply["jobId"]) {
    return NotVerified("the receipt is not for the reply's jobId");
  }
  const std::string_view name = receipt["operation"].Text();
  const operations::Operation* operation = operations::FindAny(name).value_or(nullptr);
  const bool in_session = operation != nullptr && operation->in_session;
  const std::string_view session_id = in_session ? reply["sessionId"].Text() : "";
  if (!covers("requestDigest", tlog::CanonicalRequest(name, request, session_id))) {
    return NotVerified(
        "the request, or the reply's proofSalt, differs from the one in the receipt");
  }
  const json::Value result = operations::WithoutEnvelope(name, reply);
  if (!covers("replyDigest", json::Canonical(result))) {
    return NotVerified("the reply differs from the one in the receipt");
  }
  return CheckPayment(receipt["payment"], reply);
}

std::vector<std::string> UncoveredFields(const json::Value& receipt, const json::Value& reply) {
  constexpr std::array<std::string_view, 5> kCompared = {"jobId", "proofHash", "proofSalt",
                                                         "paymentProtocol", "charged"};
  std::vector<std::string> names;
  if (reply.AsObject() == nullptr) return names;
  const json::Value covered = operations::WithoutEnvelope(receipt["operation"].Text(), reply);
  for (const auto& [name, value] : *reply.AsObject()) {
    if (value.IsNull() || !covered[name].IsNull() || std::ranges::contains(kCompared, name))
      continue;
    names.push_back(name == "receipt" ? "receipt (but for its customerCharge)" : name);
  }
  return names;
}

absl::StatusOr<ProvedReceipt> ProveExchange(const Gateway& gateway, const json::Value& request,
                                            const json::Value& reply,
                                            const tlog::VerifierKey& key) {
  ABSL_ASSIGN_OR_RETURN(const std::string hash, ProofHashOf(reply));
  ABSL_ASSIGN_OR_RETURN(const json::Value proof, FetchProof(gateway, hash));
  ABSL_ASSIGN_OR_RETURN(ProvedReceipt proved, CheckProof(proof, hash, key));
  ABSL_RETURN_IF_ERROR(CheckExchange(proved.receipt, request, reply));
  return proved;
}

}  // namespace tollbox::cli
