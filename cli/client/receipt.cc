#include "cli/client/receipt.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "libs/tlog/digest.h"
#include "libs/tlog/merkle.h"
#include "operations/envelope.h"

namespace tollbox::cli {
namespace {

absl::Status NotVerified(std::string_view reason) {
  return absl::UnauthenticatedError(absl::StrCat("NOT VERIFIED: ", reason));
}

absl::Status CheckDigests(const json::Value& receipt, const json::Value& request,
                          const json::Value& reply) {
  const std::string salt = crypto::FromHex(reply["proofSalt"].Text()).value_or("");
  const auto covers = [&](std::string_view field, std::string_view text) {
    return crypto::FromHex(receipt[field].Text()) == tlog::SaltedDigest(salt, text);
  };
  if (receipt["kind"].Text() != "job" || receipt["jobId"] != reply["jobId"]) {
    return NotVerified("the receipt is not for the reply's jobId");
  }
  if (!covers("requestDigest", tlog::CanonicalRequest(receipt["operation"].Text(), request))) {
    return NotVerified(
        "the request, or the reply's proofSalt, differs from the one in the receipt");
  }
  const json::Value result = operations::WithoutEnvelope(receipt["operation"].Text(), reply);
  if (!covers("replyDigest", json::Canonical(result))) {
    return NotVerified("the reply differs from the one in the receipt");
  }
  return absl::OkStatus();
}

}  // namespace

bool IsProofHash(std::string_view text) {
  return crypto::FromHex(text).value_or("").size() == tlog::kHashBytes;
}

absl::StatusOr<ProvedReceipt> ProveReceipt(const Gateway& gateway, std::string_view proof_hash,
                                           const tlog::VerifierKey& key) {
  if (!IsProofHash(proof_hash)) {
    return absl::InvalidArgumentError("a proofHash is 0x and 64 hex digits");
  }
  const std::string hash = absl::AsciiStrToLower(proof_hash);
  ABSL_ASSIGN_OR_RETURN(const Reply reply, gateway.Send({.route = "/proofs/" + hash}));
  if (!reply.ok()) return NotVerified("the gateway gave no proof: " + reply.Problem());

  const std::string_view entry = reply.json["receipt"].Text();
  if (crypto::ToHex(tlog::LeafHash(entry)) != hash) {
    return NotVerified("the gateway gave a receipt with another hash");
  }
  const auto inclusion = tlog::VerifyProof(entry, reply.json["tlogProof"].Text(), key);
  if (!inclusion.ok()) return NotVerified(inclusion.status().message());
  const auto receipt = json::Parse(entry);
  if (!receipt.ok()) return NotVerified("the log's entry is not JSON");
  return ProvedReceipt{hash, *receipt, *inclusion};
}

absl::StatusOr<ProvedReceipt> ProveExchange(const Gateway& gateway, const json::Value& request,
                                            const json::Value& reply,
                                            const tlog::VerifierKey& key) {
  // The salt has the same form. One of another length could hide a part of the text.
  if (!IsProofHash(reply["proofHash"].Text()) || !IsProofHash(reply["proofSalt"].Text())) {
    return absl::InvalidArgumentError(
        "the reply is not a job's: it needs a proofHash and a proofSalt, each 0x and 64 hex "
        "digits");
  }
  ABSL_ASSIGN_OR_RETURN(ProvedReceipt proved,
                        ProveReceipt(gateway, reply["proofHash"].Text(), key));
  ABSL_RETURN_IF_ERROR(CheckDigests(proved.receipt, request, reply));
  return proved;
}

}  // namespace tollbox::cli
