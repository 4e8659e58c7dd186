#pragma once

#include <cstdint>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/init/workspace.h"
#include "executor-svc/guest/protocol.h"

// What a command reads and writes: pipes, a terminal or a connection.
namespace tollbox::executor::guest {

struct Pipe {
  bool Open();

  UniqueFd reader, writer;
};

// Both ends of all that a process starts with. Those that it has no use for stay closed.
struct Streams {
  // Sets errno if it fails.
  bool Open(const Start& start);
  // In the child, which gives up the executor's socket too.
  void Adopt() const;

  Pipe in, out, err, results, report;

 private:
  bool OpenTerminal(TerminalSize size);
};

// gVisor sends the signal for a key such as Ctrl-C, and then leaves the key in the line too. This
// has each one erased again.
std::string EraseSignalKeys(const UniqueFd& terminal, std::string_view typed);

bool SetTerminalSize(const UniqueFd& terminal, TerminalSize size);

// Tries IPv4 and then IPv6. The socket never blocks, and a busy server may not have accepted it
// yet.
Result<UniqueFd> ConnectToLoopback(uint16_t port);

UniqueFd NonBlocking(UniqueFd descriptor);
UniqueFd Duplicate(const UniqueFd& descriptor);

}  // namespace tollbox::executor::guest
