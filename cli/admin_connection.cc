#include "cli/admin_connection.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "cli/connection.h"

namespace tollbox::cli {

void AdminConnection::AddOptions(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--admin", "ADDRESS", &address_, "The admin port [$TOLLBOX_ADMIN, or the stack in --data]"},
       {"--data", "DIR", &data_, "A running stack's data folder [$TOLLBOX_DATA, or ./data]"},
       {"--admin-key-file", "FILE", &key_file_, "Holds an admin key [$TOLLBOX_ADMIN_KEY]"}});
}

absl::Status AdminConnection::Connect() {
  if (client_) return absl::OkStatus();
  if (!address_ && !data_) address_ = Variable("TOLLBOX_ADMIN");
  const absl::StatusOr<json::Value> local =
      ReadJsonFile(data_.value_or(Variable("TOLLBOX_DATA").value_or("data")) + "/local.json");
  if (!address_ && !local.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("no gateway is known: give --admin, or --data with the folder of a running "
                     "`tollbox up` (",
                     local.status().message(), ")"));
  }
  if (!address_) address_ = (*local)["adminAddress"].Text();
  ABSL_ASSIGN_OR_RETURN(std::string key, ReadKey(key_file_, "TOLLBOX_ADMIN_KEY"));
  if (local.ok() && (*local)["adminAddress"].Text() == *address_) {
    if (key.empty()) key = (*local)["adminApiKey"].Text();
    local_log_key_ = (*local)["logKey"].Text();
  }
  if (key.empty() || !std::ranges::all_of(key, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "this needs an admin key, on one line: give --admin-key-file or TOLLBOX_ADMIN_KEY");
  }
  client_ = std::make_unique<rpc::Client>(*address_,
                                          std::map<std::string, std::string>{{"x-api-key", key}});
  return absl::OkStatus();
}

absl::StatusOr<tlog::VerifierKey> AdminConnection::LogKey(const std::optional<std::string>& flag) {
  ABSL_RETURN_IF_ERROR(Connect());
  return ReadLogKey(flag, local_log_key_);
}

absl::Status AdminConnection::Explain(const absl::Status& failure) const {
  if (!absl::IsUnavailable(failure) && !absl::IsUnimplemented(failure)) return failure;
  return absl::UnavailableError(absl::StrCat("no answer from the admin port ", *address_,
                                             "; is the stack running? (", failure.message(), ")"));
}

}  // namespace tollbox::cli
