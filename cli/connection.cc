#include "cli/connection.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <cstdlib>
#include <filesystem>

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

absl::StatusOr<std::string> ReadKey(const std::optional<std::string>& file, const char* variable) {
  if (!file) return Trim(Variable(variable).value_or(""));
  const absl::StatusOr<std::string> content = files::Read(*file);
  if (!content.ok()) return absl::InvalidArgumentError(content.status().message());
  std::string key = Trim(*content);
  if (key.empty()) return absl::InvalidArgumentError(*file + " is empty, and should hold a key");
  return key;
}

absl::StatusOr<json::Value> ReadJsonFile(const std::string& path) {
  const absl::StatusOr<std::string> text = files::Read(path);
  if (!text.ok()) return absl::InvalidArgumentError(text.status().message());
  absl::StatusOr<json::Value> value = json::Parse(*text, kMaxReplyDepth);
  if (value.ok()) return value;
  return absl::InvalidArgumentError(absl::StrCat(path, " is not JSON: ", value.status().message()));
}

void Connection::AddOptions(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--url", "URL", &url_, "The gateway [$TOLLBOX_URL, or the stack in --data]"},
       {"--data", "DIR", &data_, "A running stack's data folder [$TOLLBOX_DATA, or ./data]"},
       {"--api-key-file", "FILE", &api_key_file_, "Holds an API key [$TOLLBOX_API_KEY]"}});
}

std::string Connection::DataFolder() const {
  return data_.value_or(Variable("TOLLBOX_DATA").value_or("data"));
}

absl::Status Connection::Resolve() {
  const bool data_flag_only = data_ && !url_;
  const std::string file = DataFolder() + "/local.json";
  if (!url_ && !data_flag_only) url_ = Variable("TOLLBOX_URL");
  const absl::StatusOr<json::Value> local = ReadJsonFile(file);
  if (!url_ && !local.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("no gateway is known: give --url, or --data with the folder of a running "
                     "`tollbox up` (",
                     local.status().message(), ")"));
  }
  if (!url_) url_ = (*local)["gatewayUrl"].Text();
  while (url_->ends_with('/')) url_->pop_back();
  if (!url_->starts_with("http://") && !url_->starts_with("https://")) {
    return absl::InvalidArgumentError("the gateway's URL must start with http:// or https://");
  }
  if (local.ok() && (*local)["gatewayUrl"].Text() == *url_) local_ = *local;
  return absl::OkStatus();
}

absl::StatusOr<std::string> Connection::ApiKey(bool internal) const {
  const std::string stack_key(local_["internalApiKey"].Text());
  if (internal) {
    if (!stack_key.empty() && !api_key_file_) return stack_key;
    return absl::InvalidArgumentError(
        "--internal takes its key from the stack in --data, so it goes with neither another --url "
        "nor --api-key-file");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string key, ReadKey(api_key_file_, "TOLLBOX_API_KEY"));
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

absl::StatusOr<tlog::VerifierKey> Connection::LogKey(const std::optional<std::string>& flag) const {
  return ReadLogKey(flag, local_["logKey"].Text());
}

absl::StatusOr<tlog::VerifierKey> ReadLogKey(const std::optional<std::string>& flag,
                                             std::string_view local) {
  std::string text = flag.value_or(Variable("TOLLBOX_LOG_KEY").value_or(std::string(local)));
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

}  // namespace tollbox::cli
