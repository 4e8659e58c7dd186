#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/client/gateway.h"
#include "cli/connection/connection.h"
#include "cli/framework/command.h"

namespace tollbox::cli {

// What the commands that buy one job share: the wallet and its cap, retries, and --save.
class Buyer {
 public:
  // They point into this object.
  void AddOptions(std::vector<Option>& options);

  // Gives the request its idempotency key, sends it, and pays if it is asked to. If the outcome is
  // unknown, it says how to ask again.
  absl::StatusOr<Reply> Send(Request request, Console& console);
  // Once the reply has been shown: fails if it is a refusal, says what it cost, and saves it.
  absl::Status Conclude(const Reply& reply, Console& console);

  // The option with which the same request gets the same reply, at no cost.
  std::string RepeatOption() const;

  // Send does it too. It is for a command that also makes requests of its own, through gateway().
  absl::Status Connect(Console& console);
  const Gateway& gateway() const { return gateway_; }
  bool saves() const { return save_.has_value(); }

 private:
  absl::Status SaveProof(Console& console);
  absl::Status Save() const;

  Connection connection_;
  std::optional<std::string> wallet_file_, save_;
  std::string idempotency_key_;
  std::string max_ = "0.25";
  std::string retry_for_ = "60s";
  bool internal_ = false;

  Gateway gateway_;
  json::Value saved_;
};

}  // namespace tollbox::cli
