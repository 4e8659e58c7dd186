#pragma once

#include <absl/numeric/int128.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "gateway/request/request.h"

namespace tollbox::gateway {

// A range of IP addresses.
class AddressRange {
 public:
  // Such as "10.0.0.0/8", "fd00::/8" or one address.
  static std::optional<AddressRange> Parse(std::string_view text);
  bool Contains(std::string_view address) const;

 private:
  AddressRange(absl::uint128 first, absl::uint128 mask) : first_(first & mask), mask_(mask) {}

  absl::uint128 first_;
  absl::uint128 mask_;
};

bool IsAmong(std::string_view address, std::span<const AddressRange> networks);

// Who sent a request that came from `peer`. Each trusted proxy is believed about the hop before it,
// from the right of X-Forwarded-For. Whatever stands further left, the client wrote.
std::string FindClient(std::string_view peer, const Headers& headers,
                       std::span<const AddressRange> trusted_proxies);

// What limits are counted against: an IPv4 address, or the /64 that one IPv6 user commonly has.
std::string ClientNetworkOf(std::string_view address);

}  // namespace tollbox::gateway
