#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/framework/command.h"
#include "common/rpc/client/client.h"
#include "libs/evm/signature.h"
#include "libs/json/value.h"
#include "libs/tlog/keys.h"

namespace tollbox::cli {

// Nothing, if it is unset or empty.
std::optional<std::string> Variable(const char* name);

// For what Endpoint::LogKey and Connection::Wallet take.
Option LogKeyOption(std::optional<std::string>& target);
Option WalletOption(std::optional<std::string>& target);

// One of a gateway's ports. Its address and keys each come from a flag, else from the environment,
// else from a running stack's local.json, whose keys count only for that stack's own address.
class Endpoint {
 public:
  // Whether a flag or a variable names the gateway, so that it need not be on this machine.
  bool NamesAddress() const { return address_ || (!data_ && Variable(variable_)); }
  std::string DataFolder() const;
  // `flag` is the key or the name of a file that holds it. The gateway is never asked.
  absl::StatusOr<tlog::VerifierKey> LogKey(const std::optional<std::string>& flag) const;

 protected:
  explicit Endpoint(const char* variable) : variable_(variable) {}
  Option DataOption();
  // `option` is the flag for the address, and `field` is its name in local.json.
  absl::Status Find(std::string_view option, std::string_view field);

  const char* const variable_;
  std::optional<std::string> address_, data_, key_file_;
  // local.json, if the address is that stack's.
  json::Value local_;
};

// The public HTTP port, with an API key or a wallet.
class Connection : public Endpoint {
 public:
  Connection() : Endpoint("TOLLBOX_URL") {}
  // Adds --url, --data and --api-key-file, which point into this object.
  void AddOptions(std::vector<Option>& options);
  // Call after parsing, and before all that follows.
  absl::Status Resolve();

  const std::string& url() const { return *address_; }
  // Whether the gateway is the local stack's, and that takes real payments.
  bool IsSelling() const { return local_["mode"].Text() == "selling"; }
  // Empty if there is none. The stack's internal key stands in if it is asked for, or if the stack
  // has no test wallet.
  absl::StatusOr<std::string> ApiKey(bool internal = false) const;
  absl::StatusOr<std::optional<evm::PrivateKey>> Wallet(
      const std::optional<std::string>& file) const;
};

// From `file` if it is given, and otherwise from the environment. Empty if neither has one.
absl::StatusOr<std::string> ReadKey(const std::optional<std::string>& file, const char* variable);

// These read a file that the user named. Errors are InvalidArgument, and name the file.
absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::StatusOr<json::Value> ReadJsonFile(const std::string& path);

// The admin port, with an admin key.
class AdminConnection : public Endpoint {
 public:
  AdminConnection() : Endpoint("TOLLBOX_ADMIN") {}
  // Adds --admin, --data and --admin-key-file, which point into this object.
  void AddOptions(std::vector<Option>& options);

  // Calls the method that takes this request. It blocks.
  template <typename Response>
  absl::StatusOr<Response> Call(const google::protobuf::Message& request,
                                absl::Duration timeout = absl::Minutes(1)) {
    if (absl::Status connected = Connect(); !connected.ok()) return connected;
    absl::StatusOr<Response> response = SyncWait(client_->Call<Response>(request, timeout));
    return response.ok() ? response : Explain(response.status());
  }

  // Call does it if need be. LogKey needs it done.
  absl::Status Connect();

 private:
  absl::Status Explain(const absl::Status& failure) const;

  std::optional<rpc::Client> client_;
};

// A command that calls the admin port, whose options follow its own.
class AdminCommand : public Command {
 public:
  Usage Describe() final;

 protected:
  virtual Usage DescribeOwn() = 0;

  AdminConnection admin_;
};

}  // namespace tollbox::cli
