#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "libs/evm/signature.h"
#include "libs/json/value.h"
#include "libs/tlog/keys.h"

namespace tollbox::cli {

// Nothing, if it is unset or empty.
std::optional<std::string> Variable(const char* name);

// Which gateway a command talks to, and with which keys. Each comes from a flag, else from the
// environment, else from a running stack's local.json, which counts only for that stack's own URL.
class Connection {
 public:
  // Adds --url, --data and --api-key-file, which point into this object.
  void AddOptions(std::vector<Option>& options);
  // Whether a flag or a variable names the gateway, so that it need not be on this machine.
  bool NamesUrl() const { return url_ || (!data_ && Variable("TOLLBOX_URL")); }
  std::string DataFolder() const;
  // Call after parsing, and before all that follows.
  absl::Status Resolve();

  const std::string& url() const { return *url_; }
  // Whether the gateway is the local stack's, and that takes real payments.
  bool IsSelling() const { return local_["mode"].Text() == "selling"; }
  // Empty if there is none. The stack's internal key stands in if it is asked for, or if the stack
  // has no test wallet.
  absl::StatusOr<std::string> ApiKey(bool internal = false) const;
  absl::StatusOr<std::optional<evm::PrivateKey>> Wallet(
      const std::optional<std::string>& file) const;
  // `flag` is the key or the name of a file that holds it. The gateway is never asked.
  absl::StatusOr<tlog::VerifierKey> LogKey(const std::optional<std::string>& flag) const;

 private:
  std::optional<std::string> url_;
  std::optional<std::string> data_;
  std::optional<std::string> api_key_file_;
  json::Value local_;
};

// From `file` if it is given, and otherwise from the environment. Empty if neither has one.
absl::StatusOr<std::string> ReadKey(const std::optional<std::string>& file, const char* variable);

// From `flag`, which is the key or its file, else from the environment, else the `local` stack's.
absl::StatusOr<tlog::VerifierKey> ReadLogKey(const std::optional<std::string>& flag,
                                             std::string_view local);

// Reads a JSON file. Errors are InvalidArgument, and name the file.
absl::StatusOr<json::Value> ReadJsonFile(const std::string& path);

}  // namespace tollbox::cli
