#pragma once

#include <absl/numeric/int128.h>

#include <optional>
#include <string>
#include <string_view>

namespace tollbox::executor::egress {

// An IP address. IPv4 is kept in its IPv6-mapped form, so ::ffff:10.0.0.1 is 10.0.0.1.
struct Address {
  // Takes four plain decimal numbers, or IPv6 with no brackets and no zone, and nothing else.
  static std::optional<Address> Parse(std::string_view text);
  // From 4 or 16 bytes in network order.
  static Address FromBytes(std::string_view bytes);

  bool IsV4() const;
  // 4 or 16, in network order.
  std::string Bytes() const;
  std::string ToString() const;
  bool operator==(const Address&) const = default;

  absl::uint128 bits = 0;
};

struct AddressRange {
  // "10.0.0.0/8", "fd00::/8", or one address.
  static std::optional<AddressRange> Parse(std::string_view text);
  // An IPv6 range holds no IPv4 address, unless it lies within the mapped ones.
  bool Contains(Address address) const;

  Address first;
  // Counted in the 128 bits of the mapped form.
  int prefix_length = 128;
};

enum class Reach {
  kPublic,
  // Loopback, and networks that an organisation runs for itself.
  kPrivate,
  // Link-local, cloud metadata, multicast, tunnels and all that is reserved.
  kSpecial,
};

// Follows IANA's registries of special-purpose addresses.
Reach Classify(Address address);

}  // namespace tollbox::executor::egress
