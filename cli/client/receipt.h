#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "cli/client/gateway.h"
#include "libs/json/value.h"
#include "libs/tlog/key_chain.h"
#include "libs/tlog/proof.h"

// Checks receipts while trusting nothing but a pinned key. Unauthenticated: a check failed.
namespace tollbox::cli {

// An entry that is proved to be in the log.
struct ProvedReceipt {
  std::string proof_hash;
  json::Value receipt;
  tlog::Inclusion inclusion;
  // The key that signed the checkpoint: the pinned one, or a successor.
  std::string key;
};

// "0x" and 64 hex digits.
bool IsProofHash(std::string_view text);

// Unavailable after a 5xx or a 429, and otherwise Unauthenticated.
absl::Status GaveNo(std::string_view what, const Reply& reply);

// The log's changes of key, unchecked, and the keys that they lead to from a pinned one.
absl::StatusOr<json::Value> FetchHandovers(const Gateway& gateway);
tlog::KeyChain FollowHandovers(const tlog::VerifierKey& pinned, const json::Value& handovers);

// {receipt, tlogProof, handovers}, unchecked: all that a later check needs from the gateway.
absl::StatusOr<json::Value> FetchProof(const Gateway& gateway, std::string_view proof_hash);

// Whether the proof's checkpoint is signed by the key or a successor, whatever else is wrong.
bool IsUnderKey(const json::Value& proof, const tlog::VerifierKey& key);

// Checks the entry's hash, its inclusion and the checkpoint's signature, with no I/O.
absl::StatusOr<ProvedReceipt> CheckProof(const json::Value& proof, std::string_view proof_hash,
                                         const tlog::VerifierKey& key);

// The proofHash of a job's reply. InvalidArgument: it is not such a reply.
absl::StatusOr<std::string> ProofHashOf(const json::Value& reply);

// Checks that a receipt is about this request and this reply, and that the two agree on the
// payment.
absl::Status CheckExchange(const json::Value& receipt, const json::Value& request,
                           const json::Value& reply);

// The members of the reply that CheckExchange can say nothing about.
std::vector<std::string> UncoveredFields(const json::Value& receipt, const json::Value& reply);

// Fetches the receipt that `reply` names, and makes all of those checks.
absl::StatusOr<ProvedReceipt> ProveExchange(const Gateway& gateway, const json::Value& request,
                                            const json::Value& reply, const tlog::VerifierKey& key);

}  // namespace tollbox::cli
