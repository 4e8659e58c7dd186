#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "executor-svc/egress/guard.h"

namespace tollbox::executor::egress {

// The hosts that jobs may reach. It does no I/O, and is safe to share between threads.
class AllowList {
 public:
  // Allows nothing.
  AllowList() = default;

  // Each entry is a name, the names below one (*.example.com), an address, or `packages`. With no
  // port, it stands for ports 80 and 443. InvalidArgument: names the entry and the cure.
  static absl::StatusOr<AllowList> Parse(std::span<const std::string> entries);

  // PermissionDenied, in words for the caller. The name is not resolved, so a job cannot signal
  // through DNS.
  absl::Status Check(const Destination& destination) const;
  // The same for "host:port" as a job's program would write it, to which "localhost" is 127.0.0.1.
  absl::Status CheckAuthority(std::string_view authority) const;
  // For the addresses of a listed name. Only one that is listed in full may be private.
  const Guard& guard() const { return guard_; }

  // The entries, with `packages` spelled out.
  const std::vector<std::string>& hosts() const { return hosts_; }
  // The listed ports of the host's own loopback. In a sandbox, that name means its own.
  std::vector<uint16_t> LoopbackPorts() const;

 private:
  struct Rule {
    // With a leading dot, it stands for the names below it.
    std::string host;
    // Zero stands for 80 and 443.
    uint16_t port = 0;
  };

  static absl::StatusOr<Rule> ParseRule(std::string_view entry);

  std::vector<std::string> hosts_;
  std::vector<Rule> rules_;
  Guard guard_;
};

// "host:port", "[::1]:port", or a host alone, which gets `default_port`. InvalidArgument.
absl::StatusOr<Destination> ParseAuthority(std::string_view authority, uint16_t default_port);

}  // namespace tollbox::executor::egress
