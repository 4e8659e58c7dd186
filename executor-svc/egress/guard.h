#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/egress/guard_address.h"

// Every connection that a caller steers is made here.
namespace tollbox::executor::egress {

struct Destination {
  // Takes a name or an address, with or without IPv6's brackets.
  // InvalidArgument: it is neither, or is a number that resolvers read in different ways, such as
  // 0x7f.1, 017700000001 or 127.1.
  static absl::StatusOr<Destination> Parse(std::string_view host, uint16_t port);

  // Lower case, with no brackets and no final dot.
  std::string host;
  uint16_t port = 0;
  // Set if the host is an address.
  std::optional<Address> address;
};

// Decides where a connection may go. It does no I/O, and is safe to share between threads.
// Its refusals are PermissionDenied, in words for the caller.
class Guard {
 public:
  // Allows public addresses only.
  Guard() = default;

  // Also allows each entry: a range (10.0.0.0/8), an address, a name (wiki.internal) or the names
  // below one (*.internal), any of them with a port (127.0.0.1:8080, [::1]:8080). A name may lead
  // to private addresses; special ones, such as link-local, open only to a range or an address.
  static absl::StatusOr<Guard> Allowing(std::span<const std::string> entries);

  // All that can be said without resolving the name.
  absl::Status Check(const Destination& destination) const;
  // Whether `address`, which the name resolved to, may be used.
  absl::Status Check(const Destination& destination, Address address) const;

 private:
  struct Rule {
    std::optional<AddressRange> range;
    // With a leading dot, it stands for the names below it.
    std::string name;
    // Zero stands for any.
    uint16_t port = 0;
  };

  static std::optional<Rule> ParseRule(std::string_view entry);
  bool AllowsName(const Destination& destination) const;

  std::vector<Rule> rules_;
};

// When to give up.
struct Patience {
  absl::Time deadline;
  std::stop_token cancelled;
};

using Resolver =
    std::function<absl::StatusOr<std::vector<Address>>(const std::string& name, const Patience&)>;

// Asks the hosts file, then DNS. The machine's search domains are not tried.
absl::StatusOr<std::vector<Address>> Resolve(const std::string& name, const Patience& patience);

// Resolves once, checks each address, and connects only to those that passed. Blocks. The socket
// is non-blocking. Every message is fit to show the caller.
//   PermissionDenied   the guard refused, and no connection was tried
//   NotFound           the name has no address
//   Unavailable        nothing accepted the connection
//   DeadlineExceeded, Cancelled
//   Internal           our fault
absl::StatusOr<UniqueFd> Connect(const Guard& guard, const Destination& destination,
                                 const Patience& patience, const Resolver& resolve = Resolve);

}  // namespace tollbox::executor::egress
