#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/files/unique_fd.h"

// Descriptors over a Unix socket. Guests link this too, so it uses only the standard library.
namespace tollbox::executor::guest {

struct Packet {
  std::string bytes;
  std::vector<UniqueFd> descriptors;
};

// Never waits. REQUIRES: there is a byte at least, and at most eight descriptors.
bool SendPacket(int socket, std::string_view bytes, std::span<const int> descriptors);
// Waits. Gives nothing at the socket's end, after an error, or if a part was cut off.
std::optional<Packet> ReceivePacket(int socket, size_t max_bytes);

}  // namespace tollbox::executor::guest
