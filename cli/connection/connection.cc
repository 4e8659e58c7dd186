#include "cli/connection/connection.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cstdlib>

#include "cli/client/gateway.h"
#include "common/files/files.h"
#include "libs/json/json.h"

namespace tollbox::cli {
namespace {

std::string Trim(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
}

}  // namespace

std::optional<std::string> Variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  absl::StatusOr<std::string> bytes = files::Read(path);
  return bytes.ok() ? bytes : absl::InvalidArgumentError(bytes.status().message());
}

absl::StatusOr<std::string> ReadKey(const std::optional<std::string>& file, const char* variable) {
  if (!file) return Trim(Variable(variable).value_or(""));
  ABSL_ASSIGN_OR_RETURN(const std::string content, ReadFile(*file));
  std::string key = Trim(content);
  if (key.empty()) return absl::InvalidArgumentError(*file + " is empty, and should hold a key");
  return key;
}

absl::StatusOr<json::Value> ReadJsonFile(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<json::Value> value = json::Parse(text, kMaxReplyDepth);
  if (value.ok()) return value;
  return absl::InvalidArgumentError(absl::StrCat(path, " is not JSON: ", value.status().message()));
}

Option LogKeyOption(std::optional<std::string>& target) {
  return {"--log-key", "KEY", &target, "The log's public key, or its file [$TOLLBOX_LOG_KEY]"};
}

Option WalletOption(std::optional<std::string>& target) {
  return {"--wallet-key-file", "FILE", &target, "Holds the payer's key [$TOLLBOX_WALLET_KEY]"};
}

Option Endpoint::DataOption() {
  return {"--data", "DIR", &data_, "A running stack's data folder [$TOLLBOX_DATA, or ./data]"};
}

std::string Endpoint::DataFolder() const {
  return data_.value_or(Variable("TOLLBOX_DATA").value_or("data"));
}

absl::Status Endpoint::Find(std::string_view option, std::string_view field) {
  if (!address_ && !data_) address_ = Variable(variable_);
  const absl::StatusOr<json::Value> local = ReadJsonFile(DataFolder() + "/local.json");
  if (!address_ && !local.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "no gateway is known: give ", option,
        ", or --data with the folder of a running `tollbox up` (", local.status().message(), ")"));
  }
  if (!address_) address_ = (*local)[field].Text();
  while (address_->ends_with('/')) address_->pop_back();
  if (local.ok() && (*local)[field].Text() == *address_) local_ = *local;
  return absl::OkStatus();
}

absl::StatusOr<tlog::VerifierKey> Endpoint::LogKey(const std::optional<std::string>& flag) const {
  const std::string local(local_["logKey"].Text());
  const std::string text = flag.value_or(Variable("TOLLBOX_LOG_KEY").value_or(local));
  if (text.empty()) {
    return absl::InvalidArgumentError(
        "a proof means nothing without the log's key: get it from the operator, and give it as "
        "--log-key or TOLLBOX_LOG_KEY");
  }
  if (auto key = tlog::VerifierKey::Parse(text); key.ok()) return key;
  const auto key = tlog::VerifierKey::Parse(Trim(files::Read(text).value_or("")));
  if (key.ok()) return key;
  return absl::InvalidArgumentError(
      "the log's key must be NAME+ID+BASE64, or a file that holds that, such as keys/log.pub");
}

void Connection::AddOptions(std::vector<Option>& options) {
  options.insert(options.end(),
                 {{"--url", "URL", &address_, "The gateway [$TOLLBOX_URL, or the stack in --data]"},
                  DataOption(),
                  {"--api-key-file", "FILE", &key_file_, "Holds an API key [$TOLLBOX_API_KEY]"}});
}

absl::Status Connection::Resolve() {
  ABSL_RETURN_IF_ERROR(Find("--url", "gatewayUrl"));
  if (url().starts_with("http://") || url().starts_with("https://")) return absl::OkStatus();
  return absl::InvalidArgumentError("the gateway's URL must start with http:// or https://");
}

absl::StatusOr<std::string> Connection::ApiKey(bool internal) const {
  const std::string stack_key(local_["internalApiKey"].Text());
  if (internal) {
    if (!stack_key.empty() && !key_file_) return stack_key;
    return absl::InvalidArgumentError(
        "--internal takes its key from the stack in --data, so it goes with neither another --url "
        "nor --api-key-file");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string key, ReadKey(key_file_, "TOLLBOX_API_KEY"));
  return key.empty() && local_["payerKey"].IsNull() ? stack_key : key;
}

absl::StatusOr<std::optional<evm::PrivateKey>> Connection::Wallet(
    const std::optional<std::string>& file) const {
  ABSL_ASSIGN_OR_RETURN(std::string text, ReadKey(file, "TOLLBOX_WALLET_KEY"));
  if (text.empty()) text = local_["payerKey"].Text();
  const std::optional<evm::PrivateKey> wallet = evm::PrivateKey::Parse(text);
  if (wallet || text.empty()) return wallet;
  return absl::InvalidArgumentError("the wallet's key must be 64 hex digits, with or without 0x");
}

void AdminConnection::AddOptions(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--admin", "ADDRESS", &address_, "The admin port [$TOLLBOX_ADMIN, or the stack in --data]"},
       DataOption(),
       {"--admin-key-file", "FILE", &key_file_, "Holds an admin key [$TOLLBOX_ADMIN_KEY]"}});
}

absl::Status AdminConnection::Connect() {
  if (client_) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(Find("--admin", "adminAddress"));
  ABSL_ASSIGN_OR_RETURN(std::string key, ReadKey(key_file_, "TOLLBOX_ADMIN_KEY"));
  if (key.empty()) key = local_["adminApiKey"].Text();
  if (key.empty() || !std::ranges::all_of(key, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "this needs an admin key, on one line: give --admin-key-file or TOLLBOX_ADMIN_KEY");
  }
  client_.emplace(*address_, std::map<std::string, std::string>{{"x-api-key", key}});
  return absl::OkStatus();
}

absl::Status AdminConnection::Explain(const absl::Status& failure) const {
  if (!absl::IsUnavailable(failure) && !absl::IsUnimplemented(failure)) return failure;
  return absl::UnavailableError(absl::StrCat("no answer from the admin port ", *address_,
                                             "; is the stack running? (", failure.message(), ")"));
}

Usage AdminCommand::Describe() {
  Usage usage = DescribeOwn();
  admin_.AddOptions(usage.options);
  return usage;
}

}  // namespace tollbox::cli
