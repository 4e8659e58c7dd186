#include <absl/status/status_macros.h>

#include <filesystem>

#include "cli/command.h"
#include "common/files/files.h"
#include "libs/tlog/keys.h"

namespace tollbox::cli {
namespace {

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

std::unique_ptr<Command> MakeLogKeygenCommand() { return std::make_unique<Keygen>(); }

}  // namespace tollbox::cli
