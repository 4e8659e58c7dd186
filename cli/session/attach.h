#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>

#include "cli/session/client.h"
#include "cli/session/follow.h"

namespace tollbox::cli {

// How this process stands in for a command that runs in a session.
struct Attachment {
  enum class Input {
    kNone,
    // Standard input goes to the command, and then its end does.
    kStream,
    // The same with our terminal, which is raw meanwhile, and whose size the command's follows.
    kTerminal,
  };

  // What POST /sessions/{id}/exec gave.
  json::Value started;
  Input input = Input::kNone;
  // Called on another thread.
  OutputSink output;
  std::function<void()> on_input = [] {};
};

// Relays until the command ends, and gives its last poll.
//
// With no terminal, a first signal such as SIGINT is passed on, and a second kills the command.
// With one, any such signal or `~.` hangs up. If we leave in those ways, the poll has only the exit
// code that a shell would report. On every way out the command is ended, if the gateway can be
// reached.
absl::StatusOr<json::Value> Attach(SessionClient& client, const Attachment& attachment);

}  // namespace tollbox::cli
