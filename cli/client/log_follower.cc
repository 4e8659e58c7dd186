#include "cli/client/log_follower.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "cli/client/receipt.h"
#include "libs/tlog/encoding.h"
#include "libs/tlog/merkle.h"

namespace tollbox::cli {

absl::StatusOr<SignedHead> SignedHead::Open(std::string note, const tlog::VerifierKey& key) {
  ABSL_ASSIGN_OR_RETURN(tlog::Checkpoint checkpoint, tlog::OpenCheckpoint(note, key));
  return SignedHead{std::move(note), key, std::move(checkpoint)};
}

absl::StatusOr<SignedHead> FetchHead(const Gateway& gateway, const tlog::VerifierKey& trusted) {
  ABSL_ASSIGN_OR_RETURN(const Reply reply, gateway.Send({.route = "/log/checkpoint"}));
  if (!reply.ok()) return GaveNo("checkpoint", reply);
  // Fetched second, so that they reach the checkpoint's key.
  ABSL_ASSIGN_OR_RETURN(const json::Value handovers, FetchHandovers(gateway));
  const auto signer = FollowHandovers(trusted, handovers).SignerOf(reply.body);
  if (!signer.ok()) {
    return absl::UnauthenticatedError(
        absl::StrCat("NOT VERIFIED: the checkpoint is refused: ", signer.status().message()));
  }
  return SignedHead::Open(reply.body, *signer);
}

absl::StatusOr<std::optional<std::string>> FindFork(const Gateway& gateway,
                                                    const tlog::Checkpoint& remembered,
                                                    const tlog::Checkpoint& latest) {
  if (remembered.size == latest.size) {
    if (remembered.root == latest.root) return std::nullopt;
    return absl::StrCat("two different logs of ", latest.size, " entries were signed");
  }
  // A cache may serve an older checkpoint, which is harmless if the log still reaches ours.
  const bool grew = latest.size > remembered.size;
  const tlog::Checkpoint& shorter = grew ? remembered : latest;
  const tlog::Checkpoint& longer = grew ? latest : remembered;
  const std::string shrank =
      absl::StrCat("the log went back from ", longer.size, " entries to ", shorter.size);
  if (shorter.size == 0) return grew ? std::nullopt : std::optional(shrank);

  ABSL_ASSIGN_OR_RETURN(const Reply reply,
                        gateway.Send({.route = absl::StrCat("/log/consistency?from=", shorter.size,
                                                            "&to=", longer.size)}));
  if (reply.status == 404 && !grew) return shrank;
  const json::Array* served = reply.json["hashes"].AsArray();
  if (!reply.ok() || served == nullptr) return GaveNo("consistency proof", reply);
  std::vector<std::string> proof;
  for (const json::Value& hash : *served) {
    proof.push_back(tlog::ParseBase64(hash.Text()).value_or(""));
  }
  if (tlog::VerifyConsistency(shorter.size, shorter.root, longer.size, longer.root, proof)) {
    return std::nullopt;
  }
  return absl::StrCat("the log of ", longer.size, " entries does not start with the one of ",
                      shorter.size);
}

absl::StatusOr<SignedHead> LaterOf(const SignedHead& remembered, const SignedHead& served) {
  if (served.checkpoint.size >= remembered.checkpoint.size) return served;
  if (served.key.ToString() == remembered.key.ToString()) return remembered;
  return absl::UnavailableError(
      absl::StrCat("the remembered checkpoint is longer than the one served, and another key "
                   "signed it; if that key was stolen, give another --state: ",
                   remembered.key.ToString()));
}

}  // namespace tollbox::cli
