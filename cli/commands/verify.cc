#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "cli/client/receipt.h"
#include "cli/commands/commands.h"
#include "cli/connection/connection.h"

namespace tollbox::cli {
namespace {

constexpr char kVerifyExamples[] = R"(  tollbox call exec '{"command": "date"}' --save job.json
  tollbox verify job.json
  tollbox verify job.json --offline --log-key log.pub
  tollbox verify --request request.json --reply reply.json --proof proof.json
  tollbox verify "$PROOF_HASH" --url https://tollbox.example --log-key log.pub)";

void ReportReceipt(const ProvedReceipt& proved, bool with_digests, Console& console) {
  const auto& [index, checkpoint] = proved.inclusion;
  console.Result(
      json::Object{{"verified", true},
                   {"digestsChecked", with_digests},
                   {"proofHash", proved.proof_hash},
                   {"origin", checkpoint.origin},
                   {"index", index},
                   {"treeSize", checkpoint.size},
                   {"logKey", proved.key},
                   {"receipt", proved.receipt}},
      absl::StrCat(json::WritePretty(proved.receipt), "\n\n", "ok  the checkpoint is signed by ",
                   proved.key, "\n", "ok  this receipt is entry ", index, " of its ",
                   checkpoint.size, "\n",
                   with_digests ? "ok  the request and the reply match the receipt's digests"
                                : "--  no request or reply was given, so no digest was checked",
                   "\nVerified ", proved.proof_hash));
}

class Verify final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"WHAT", "", &what_, "A proofHash, or a file from `tollbox call --save`"},
        {"--request", "FILE", &request_file_, "A request's body, as it was sent"},
        {"--reply", "FILE", &reply_file_, "The body of its reply"},
        {"--proof", "FILE", &proof_file_, "What GET /proofs/{proofHash} gave"},
        {"--offline", "", &offline_, "Fail rather than ask the gateway for a proof"},
        LogKeyOption(log_key_)};
    connection_.AddOptions(options);
    return {"verify", "Check a receipt against the log's key", options, kVerifyExamples};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const json::Value exchange, ReadExchange());
    // With a proof at hand, no gateway need be known.
    const absl::Status connected = connection_.Resolve();
    ABSL_ASSIGN_OR_RETURN(const tlog::VerifierKey key, connection_.LogKey(log_key_));
    const bool with_digests = !exchange.IsNull();
    std::string hash = what_.value_or("");
    if (with_digests) {
      ABSL_ASSIGN_OR_RETURN(hash, ProofHashOf(exchange["reply"]));
    }

    ABSL_ASSIGN_OR_RETURN(const json::Value proof,
                          FindProof(exchange["proof"], hash, key, connected, console));
    ABSL_ASSIGN_OR_RETURN(const ProvedReceipt proved, CheckProof(proof, hash, key));
    if (with_digests) {
      ABSL_RETURN_IF_ERROR(CheckDigests(proved.receipt, exchange["request"], exchange["reply"]));
    }
    ReportReceipt(proved, with_digests, console);
    return absl::OkStatus();
  }

 private:
  // The proof at hand, if it will do, and otherwise a new one, which the log's newest key signs.
  absl::StatusOr<json::Value> FindProof(const json::Value& saved, std::string_view hash,
                                        const tlog::VerifierKey& key, const absl::Status& connected,
                                        Console& console) const {
    if (proof_file_) return ReadJsonFile(*proof_file_);
    if (!saved.IsNull() && (offline_ || !connected.ok() || IsUnderKey(saved, key))) return saved;
    if (offline_) {
      return absl::InvalidArgumentError(
          "--offline needs a proof: give --proof, or a file from `tollbox call --save`");
    }
    ABSL_RETURN_IF_ERROR(connected);
    if (!saved.IsNull())
      console.Note("This key did not sign the saved proof, so a new one is fetched.");
    Gateway gateway = {.url = connection_.url(), .patience = absl::Seconds(10)};
    ABSL_ASSIGN_OR_RETURN(gateway.api_key, connection_.ApiKey());
    return FetchProof(gateway, hash);
  }

  // {request, reply, proof?}, or null if only a hash was given.
  absl::StatusOr<json::Value> ReadExchange() const {
    if (!what_ && request_file_ && reply_file_) {
      ABSL_ASSIGN_OR_RETURN(const json::Value request, ReadJsonFile(*request_file_));
      ABSL_ASSIGN_OR_RETURN(const json::Value reply, ReadJsonFile(*reply_file_));
      return json::Object{{"request", request}, {"reply", reply}};
    }
    if (!what_ || request_file_ || reply_file_) {
      return absl::InvalidArgumentError(
          "give one of: a proofHash, a saved call, or both --request and --reply");
    }
    std::error_code error;
    if (IsProofHash(*what_)) return json::Value();
    if (!std::filesystem::exists(*what_, error)) {
      return absl::InvalidArgumentError(
          *what_ + " is neither a proofHash (0x and 64 hex digits) nor a file");
    }
    ABSL_ASSIGN_OR_RETURN(json::Value saved, ReadJsonFile(*what_));
    if (!saved["request"].IsNull() && !saved["reply"].IsNull()) return saved;
    return absl::InvalidArgumentError(
        *what_ +
        " does not hold a `request` and a `reply`, as `tollbox call --save` leaves after a call "
        "that succeeds; for two files, give --request and --reply");
  }

  Connection connection_;
  std::optional<std::string> what_, request_file_, reply_file_, proof_file_, log_key_;
  bool offline_ = false;
};

}  // namespace

void AddVerify(Commands& all) { AddCommands<Verify>(all); }

}  // namespace tollbox::cli
