#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/notification.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/session/client.h"

// Reads the output of a session's command as it is written.
namespace tollbox::cli {

struct ServerEvent {
  // Both are empty for a heartbeat.
  std::string name;
  std::string data;

  bool operator==(const ServerEvent&) const = default;
};

// Splits a text/event-stream, which may arrive cut at any byte.
class EventParser {
 public:
  // The events that this piece completes. DataLoss: one is far larger than any of the gateway's.
  absl::StatusOr<std::vector<ServerEvent>> Add(std::string_view piece);

 private:
  std::string line_;
  ServerEvent event_;
};

using OutputSink = std::function<void(std::string_view output, std::string_view errors)>;

// Gives the command's last poll and `outputMissing`, once it has ended. A stream that breaks is
// taken up again where it stopped, for as long as the client is patient. Cancelled: `stop` was
// notified.
absl::StatusOr<json::Value> FollowCommand(SessionClient& client, std::string_view command_id,
                                          const OutputSink& sink, const absl::Notification& stop);

}  // namespace tollbox::cli
