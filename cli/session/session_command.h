#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/connection/buyer.h"
#include "cli/framework/command.h"
#include "cli/session/client.h"
#include "cli/session/token_file.h"

namespace tollbox::cli {

// The options that describe a new session.
struct NewSession {
  // They point into this object.
  void AddOptions(std::vector<Option>& options);
  bool IsDescribed() const {
    return name || image || size || ttl || snapshot || !variables.empty();
  }
  absl::StatusOr<json::Value> ToBody() const;

  std::optional<std::string> name, image, size, ttl, snapshot;
  std::vector<std::string> variables;
  // Pausing keeps the files of a session that is forgotten about.
  std::string on_expiry = "pause";
};

// What the commands for a user's own sessions and snapshots share: the gateway, the wallet, and the
// tokens that this machine keeps.
class SessionCommand : public Command {
 protected:
  // It decides which of the buyer's options a command takes.
  enum class Buys { kNothing, kSteps, kOneJob };

  struct Started {
    KeptSession session;
    // With the session's name, and without its token.
    json::Value reply;
  };

  Option SessionArgument();
  std::vector<Option> WithBuyerOptions(std::vector<Option> options, Buys buys);

  // All that follows needs it done.
  absl::Status Connect(Console& console);
  // The session that `name_` names, or else $TOLLBOX_SESSION does, or else the newest. It connects.
  absl::StatusOr<KeptSession> ChooseSession(Console& console);
  // Buys one, and keeps its token. It connects.
  absl::StatusOr<Started> Start(const NewSession& wanted, Console& console, Buys buys);
  // Stops it, unless it has ended, and forgets it. Gives the gateway's reply.
  absl::StatusOr<json::Value> Stop(SessionClient& client);
  // For the routes of a snapshot, with its token if this machine has one. It connects.
  absl::StatusOr<KeptSession> ChooseSnapshot(const std::optional<std::string>& id,
                                             Console& console);

  Buyer buyer_;
  std::optional<std::string> name_;
  std::optional<TokenFile> token_file_;

 private:
  absl::Status CheckNameIsFree(const std::string& name, Console& console);
};

}  // namespace tollbox::cli
