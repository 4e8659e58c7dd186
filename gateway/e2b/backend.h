#pragma once

#include <string>

#include "common/config/config.h"
#include "gateway/http/message.h"
#include "gateway/sessions/sessions.h"

// The door for E2B's SDKs. A sandbox is a session, a command is a sandbox_exec job in the
// background, and a cell is a sandbox_code job. It stores nothing.
namespace tollbox::gateway::e2b {

// `gateway.e2b`.
struct Options {
  // Faults are left in the section, for its Finish.
  static Options Read(const config::Section& section) {
    return {.public_ports = section.Flag("public_ports", false)};
  }

  // A sandbox's ports need no token, unless its create asks for one.
  bool public_ports = false;
};

// What all of the door's routes use. It must outlive them.
struct Backend {
  const Options options;
  const PortSettings& ports;
  Pipeline& pipeline;
  Sessions& sessions;
  const SessionClient& client;
  // For what is left to do when a client has hung up.
  Scope& scope;
};

using Responding = Task<Answer<http::Response>>;

}  // namespace tollbox::gateway::e2b
