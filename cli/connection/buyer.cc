#include "cli/connection/buyer.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <filesystem>

#include "cli/client/receipt.h"
#include "common/files/files.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"

namespace tollbox::cli {
namespace {

void NotePayment(const Reply& reply, Console& console) {
  if (reply.json["replayed"].AsBool() == true) {
    console.Note("This is the stored reply to an earlier call. Nothing more was paid.");
  } else if (reply.payment && reply.json["charged"].AsBool() == true) {
    console.Note(absl::StrCat("Paid $", evm::FormatDollars(reply.payment->amount), " on ",
                              reply.payment->network, "."));
  }
}

}  // namespace

void Buyer::AddOptions(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {WalletOption(wallet_file_),
       {"--max", "DOLLARS", &max_, "Pay no more than this"},
       {"--internal", "", &internal_, "Use the local stack's internal key, and pay nothing"},
       {"--idempotency-key", "KEY", &idempotency_key_,
        "The same key gets the same job's reply [random]"},
       {"--retry-for", "TIME", &retry_for_, "How long to retry a 503 or a lost reply"},
       {"--save", "FILE", &save_, "Keep the request, reply and proof, for `tollbox verify`"}});
  connection_.AddOptions(options);
}

absl::StatusOr<Reply> Buyer::Send(Request request, Console& console) {
  ABSL_RETURN_IF_ERROR(Connect(console));
  if (idempotency_key_.empty()) idempotency_key_ = crypto::RandomUuid();
  request.idempotency_key = idempotency_key_;
  // Saved first too, so that a bad path is found before any money moves.
  saved_ = json::Object{{"route", request.route},
                        {"idempotencyKey", idempotency_key_},
                        {"request", json::Parse(request.body, kMaxReplyDepth).value_or(nullptr)}};
  ABSL_RETURN_IF_ERROR(Save());

  console.Doing("Waiting for the reply");
  absl::StatusOr<Reply> reply = gateway_.Send(request);
  const bool unsure = reply.ok() ? reply->status >= 500 : absl::IsUnavailable(reply.status());
  if (unsure && request.method != "GET") {
    console.Note("To try again with no risk of a second run or charge, add " + RepeatOption());
  }
  return reply;
}

absl::Status Buyer::Conclude(const Reply& reply, Console& console) {
  if (reply.status == 402 && !gateway_.wallet) {
    console.Note("To pay, give --wallet-key-file or set TOLLBOX_WALLET_KEY.");
  }
  if (!reply.ok()) return absl::AbortedError(reply.Problem());
  NotePayment(reply, console);
  saved_.Set("reply", reply.json);
  ABSL_RETURN_IF_ERROR(Save());
  return SaveProof(console);
}

std::string Buyer::RepeatOption() const {
  return "--idempotency-key " + ShellQuote(idempotency_key_);
}

absl::Status Buyer::Connect(Console& console) {
  // A key's file may be a pipe, which can be read only once.
  if (!gateway_.url.empty()) return absl::OkStatus();
  const std::optional<int64_t> cap = evm::ParseDollars(max_);
  if (!cap) return absl::InvalidArgumentError("--max must be in dollars, such as 0.05");
  gateway_.cap = *cap;
  if (!absl::ParseDuration(retry_for_, &gateway_.patience)) {
    return absl::InvalidArgumentError("--retry-for must be a time with its unit, such as 30s");
  }
  ABSL_RETURN_IF_ERROR(connection_.Resolve());
  gateway_.url = connection_.url();
  ABSL_ASSIGN_OR_RETURN(gateway_.api_key, connection_.ApiKey(internal_));
  ABSL_ASSIGN_OR_RETURN(gateway_.wallet, connection_.Wallet(wallet_file_));
  gateway_.on_retry = [&console](std::string_view why) {
    console.Note(absl::StrCat("Trying again after: ", why));
  };
  return absl::OkStatus();
}

// The call has succeeded, so a proof that cannot be had is only remarked on.
absl::Status Buyer::SaveProof(Console& console) {
  const absl::StatusOr<std::string> hash = ProofHashOf(saved_["reply"]);
  if (!save_ || !hash.ok()) return absl::OkStatus();
  gateway_.wallet.reset();
  console.Doing("Fetching the proof");
  const absl::StatusOr<json::Value> proof = FetchProof(gateway_, *hash);
  if (!proof.ok()) {
    console.Note(absl::StrCat("No proof was saved, so `tollbox verify` will fetch one: ",
                              proof.status().message()));
    return absl::OkStatus();
  }
  saved_.Set("proof", *proof);
  return Save();
}

absl::Status Buyer::Save() const {
  if (!save_) return absl::OkStatus();
  // Saving replaces the path, which must not happen to a device or a folder.
  std::error_code error;
  const auto existing = std::filesystem::status(*save_, error);
  if (std::filesystem::exists(existing) && !std::filesystem::is_regular_file(existing)) {
    return absl::InvalidArgumentError("--save must name an ordinary file");
  }
  return files::WriteAtomically(std::filesystem::weakly_canonical(*save_, error),
                                json::WritePretty(saved_) + "\n");
}

}  // namespace tollbox::cli
