#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <filesystem>

#include "cli/client/log_follower.h"
#include "cli/client/receipt.h"
#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/session/archive.h"
#include "common/files/files.h"
#include "libs/tlog/keys.h"

namespace tollbox::cli {
namespace {

constexpr char kVerifyExamples[] = R"(  tollbox call exec '{"command": "date"}' --save job.json
  tollbox verify job.json
  tollbox verify job.json --offline --log-key log.pub
  tollbox verify snapshot.json --archive snapshot.tar
  tollbox verify --request request.json --reply reply.json --proof proof.json
  tollbox verify "$PROOF_HASH" --url https://tollbox.example --log-key log.pub)";

// `reply` is null if only a hash was checked.
void ReportReceipt(const ProvedReceipt& proved, const json::Value& reply, bool with_archive,
                   Console& console) {
  const auto& [index, checkpoint] = proved.inclusion;
  const std::vector<std::string> uncovered = UncoveredFields(proved.receipt, reply);
  std::string text = absl::StrCat(
      json::WritePretty(proved.receipt), "\n\nok  the checkpoint is signed by ", proved.key,
      "\nok  this receipt is entry ", index, " of its ", checkpoint.size, "\n",
      reply.IsNull() ? "--  no request or reply was given, so no digest was checked\n"
                     : "ok  the request and the reply match the receipt's digests\n"
                       "ok  the reply agrees with the receipt on the payment\n");
  if (with_archive) text += "ok  the archive has the digest in the reply\n";
  if (!uncovered.empty()) {
    absl::StrAppend(&text, "--  no receipt covers the reply's ", absl::StrJoin(uncovered, ", "),
                    "\n");
  }
  console.Result(json::Object{{"verified", true},
                              {"digestsChecked", !reply.IsNull()},
                              {"archiveChecked", with_archive},
                              {"notCovered", json::Array(uncovered.begin(), uncovered.end())},
                              {"proofHash", proved.proof_hash},
                              {"origin", checkpoint.origin},
                              {"index", index},
                              {"treeSize", checkpoint.size},
                              {"logKey", proved.key},
                              {"receipt", proved.receipt}},
                 absl::StrCat(text, "Verified ", proved.proof_hash));
}

class Verify final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"WHAT", "", &what_, "A proofHash, or a file from `tollbox call --save`"},
        {"--request", "FILE", &request_file_, "A request's body, as it was sent"},
        {"--reply", "FILE", &reply_file_, "The body of its reply"},
        {"--archive", "FILE", &archive_, "Also check a snapshot's tar against the reply's digest"},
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
      ABSL_RETURN_IF_ERROR(CheckExchange(proved.receipt, exchange["request"], exchange["reply"]));
    }
    if (archive_) {
      console.Doing("Reading " + *archive_);
      ABSL_RETURN_IF_ERROR(CheckArchive(*archive_, proved.receipt, exchange["reply"]));
    }
    ReportReceipt(proved, exchange["reply"], archive_.has_value(), console);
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
  std::optional<std::string> what_, request_file_, reply_file_, proof_file_, log_key_, archive_;
  bool offline_ = false;
};

constexpr char kLogFollowExamples[] = R"(  tollbox log follow
  tollbox log follow --every 30s --state shop.json --url https://tollbox.example --log-key log.pub)";

json::Value ToJson(const SignedHead& head) {
  return json::Object{{"key", head.key.ToString()}, {"checkpoint", head.note}};
}

class Follow final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"--state", "FILE", &state_file_, "Where the last checkpoint is remembered"},
        {"--every", "TIME", &every_, "Go on checking at this interval [check once]"},
        LogKeyOption(log_key_)};
    connection_.AddOptions(options);
    return {"log follow", "Check that the log has only grown since the last look", options,
            kLogFollowExamples, "Watch the log of receipts, or make it a new key"};
  }

  absl::Status Run(Console& console) override {
    absl::Duration interval;
    if (every_ && (!absl::ParseDuration(*every_, &interval) || interval <= absl::ZeroDuration())) {
      return absl::InvalidArgumentError("--every must be a time with its unit, such as 30s");
    }
    ABSL_RETURN_IF_ERROR(connection_.Resolve());
    ABSL_ASSIGN_OR_RETURN(const tlog::VerifierKey pinned, connection_.LogKey(log_key_));
    Gateway gateway = {.url = connection_.url(), .patience = absl::Seconds(10)};
    ABSL_ASSIGN_OR_RETURN(gateway.api_key, connection_.ApiKey());
    ABSL_RETURN_IF_ERROR(Recall(pinned));

    console.Doing("Checking the log");
    absl::Status status = Step(gateway, pinned, console);
    console.EndProgress();
    while (every_ && (status.ok() || absl::IsUnavailable(status))) {
      if (!status.ok()) console.Note(absl::StrCat("Will try again: ", status.message()));
      absl::SleepFor(interval);
      status = Step(gateway, pinned, console);
    }
    return status;
  }

 private:
  // A file that cannot be read is never a fresh start, which would forgive any fork.
  absl::Status Recall(const tlog::VerifierKey& pinned) {
    if (absl::IsNotFound(files::Read(state_file_).status())) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const json::Value state, ReadJsonFile(state_file_));
    const auto key = tlog::VerifierKey::Parse(state["key"].Text());
    const absl::StatusOr<SignedHead> head =
        key.ok() ? SignedHead::Open(std::string(state["checkpoint"].Text()), *key) : key.status();
    if (!head.ok() || key->name() != pinned.name()) {
      return absl::InvalidArgumentError(absl::StrCat(state_file_, " does not hold a checkpoint of ",
                                                     pinned.name(), "; give another --state"));
    }
    last_ = *head;
    // Once a handover was seen, the retired key is believed no more. A new pin overrides that.
    if (state["pinned"].Text() == pinned.ToString()) trusted_ = *key;
    return absl::OkStatus();
  }

  absl::Status Step(const Gateway& gateway, const tlog::VerifierKey& pinned, Console& console) {
    ABSL_ASSIGN_OR_RETURN(SignedHead head, FetchHead(gateway, trusted_.value_or(pinned)));
    if (last_) {
      ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> fork,
                            FindFork(gateway, last_->checkpoint, head.checkpoint));
      if (fork) return ReportFork(*fork, *last_, head);
      ABSL_ASSIGN_OR_RETURN(head, LaterOf(*last_, head));
      if (reported_ && head.note == last_->note) return absl::OkStatus();
    }
    json::Value state = ToJson(head);
    state.Set("pinned", pinned.ToString());
    ABSL_RETURN_IF_ERROR(files::WriteAtomically(state_file_, json::WritePretty(state) + "\n"));
    if (head.key.ToString() != trusted_.value_or(pinned).ToString()) {
      console.Note("The log's key has handed over to " + head.key.ToString());
    }
    Report(head, console);
    trusted_ = head.key;
    last_ = std::move(head);
    return absl::OkStatus();
  }

  void Report(const SignedHead& head, Console& console) {
    const auto& [origin, size, root] = head.checkpoint;
    console.Result(
        json::Object{{"origin", origin},
                     {"size", size},
                     {"root", absl::Base64Escape(root)},
                     {"previousSize", last_ ? json::Value(last_->checkpoint.size) : nullptr},
                     {"key", head.key.ToString()}},
        absl::StrCat(
            "ok  ", origin, " has ", size, " entries",
            last_ ? absl::StrCat(", and starts with the ", last_->checkpoint.size, " seen before")
                  : "; remembered in " + state_file_));
    reported_ = true;
  }

  absl::Status ReportFork(std::string_view fork, const SignedHead& remembered,
                          const SignedHead& served) const {
    const std::string file = state_file_ + ".fork";
    const absl::Status kept = files::WriteAtomically(
        file, json::WritePretty(
                  json::Object{{"remembered", ToJson(remembered)}, {"served", ToJson(served)}}) +
                  "\n");
    return absl::DataLossError(absl::StrCat(
        "FORK: ", fork, ". ",
        kept.ok() ? "Both signed checkpoints are in " + file : std::string(kept.message())));
  }

  Connection connection_;
  std::string state_file_ = "tollbox-log.json";
  std::optional<std::string> every_, log_key_;
  std::optional<SignedHead> last_;
  std::optional<tlog::VerifierKey> trusted_;
  bool reported_ = false;
};

class Keygen final : public Command {
 public:
  Usage Describe() override {
    return {"log keygen",
            "Make a key for the log, and print its public half",
            {{"FILE", "", &file_, "A new file for the private key"},
             {"--origin", "NAME", &origin_, "The log's name: its checkpoint's first line"}},
            "  tollbox log keygen log-2.key --origin tollbox.example/log > log-2.pub"};
  }

  absl::Status Run(Console& console) override {
    if (!file_ || !origin_) {
      return absl::InvalidArgumentError(
          "name a file and the log, as in: tollbox log keygen log.key --origin example.com/log");
    }
    std::error_code error;
    if (std::filesystem::exists(std::filesystem::symlink_status(*file_, error))) {
      return absl::InvalidArgumentError(*file_ + " exists, and is left alone; name a new file");
    }
    ABSL_ASSIGN_OR_RETURN(const tlog::SignerKey key, tlog::SignerKey::Generate(*origin_));
    ABSL_RETURN_IF_ERROR(files::WriteAtomically(*file_, key.ToSecretString() + "\n"));
    console.Note(
        "To rotate, make this ledger.log_key_file, and the old key ledger.previous_log_key_file.");
    const std::string verifier = key.verifier().ToString();
    console.Result(json::Object{{"logKey", verifier}, {"file", *file_}}, verifier);
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> file_, origin_;
};

}  // namespace

void AddVerify(Commands& all) { AddCommands<Verify, Follow, Keygen>(all); }

}  // namespace tollbox::cli
