#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "cli/client/gateway.h"
#include "libs/json/value.h"
#include "libs/tlog/keys.h"
#include "libs/tlog/proof.h"

// Checks receipts while trusting nothing but the log's key. Unauthenticated: a check failed.
namespace tollbox::cli {

// An entry that is proved to be in the log.
struct ProvedReceipt {
  std::string proof_hash;
  json::Value receipt;
  tlog::Inclusion inclusion;
};

// "0x" and 64 hex digits.
bool IsProofHash(std::string_view text);

// Fetches the entry, and checks its hash, its inclusion proof and the checkpoint's signature.
absl::StatusOr<ProvedReceipt> ProveReceipt(const Gateway& gateway, std::string_view proof_hash,
                                           const tlog::VerifierKey& key);

// Proves the receipt that `reply` names, and that it is about this request and this reply.
absl::StatusOr<ProvedReceipt> ProveExchange(const Gateway& gateway, const json::Value& request,
                                            const json::Value& reply, const tlog::VerifierKey& key);

}  // namespace tollbox::cli
