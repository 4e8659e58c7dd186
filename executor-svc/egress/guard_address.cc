#include "executor-svc/egress/guard_address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <arpa/inet.h>

#include <algorithm>
#include <vector>

namespace tollbox::executor::egress {
namespace {

constexpr uint64_t kMappedPrefix = 0xffff;
constexpr int kMappedLength = 96;

Address V4(uint32_t bits) { return {(absl::uint128(kMappedPrefix) << 32) | bits}; }

// The first range that holds an address decides.
constexpr std::pair<std::string_view, Reach> kRanges[] = {
    // Clouds' metadata services that are not link-local.
    {"100.100.100.200", Reach::kSpecial},
    {"168.63.129.16", Reach::kSpecial},
    {"fd00:ec2::/32", Reach::kSpecial},
    {"fd20:ce::/32", Reach::kSpecial},

    {"10.0.0.0/8", Reach::kPrivate},
    {"100.64.0.0/10", Reach::kPrivate},
    {"127.0.0.0/8", Reach::kPrivate},
    {"172.16.0.0/12", Reach::kPrivate},
    {"192.168.0.0/16", Reach::kPrivate},
    {"198.18.0.0/15", Reach::kPrivate},
    {"0.0.0.0/8", Reach::kSpecial},
    {"169.254.0.0/16", Reach::kSpecial},
    {"192.0.0.0/24", Reach::kSpecial},
    {"192.0.2.0/24", Reach::kSpecial},
    {"192.88.99.0/24", Reach::kSpecial},
    {"198.51.100.0/24", Reach::kSpecial},
    {"203.0.113.0/24", Reach::kSpecial},
    {"224.0.0.0/3", Reach::kSpecial},
    {"0.0.0.0/0", Reach::kPublic},

    {"::1", Reach::kPrivate},
    {"fc00::/7", Reach::kPrivate},
    // Teredo and 6to4, which carry an IPv4 address, are among these.
    {"2001::/23", Reach::kSpecial},
    {"2001:db8::/32", Reach::kSpecial},
    {"2002::/16", Reach::kSpecial},
    {"3fff::/20", Reach::kSpecial},
    {"2000::/3", Reach::kPublic},
};

// ISATAP ends an address of any prefix with 0:5efe or 200:5efe and an IPv4 address.
bool IsIsatap(Address address) {
  return (static_cast<uint32_t>(address.bits >> 32) & 0xfcffffff) == 0x5efe;
}

}  // namespace

std::optional<Address> Address::Parse(std::string_view text) {
  if (text.contains('\0')) return std::nullopt;
  const bool v6 = text.contains(':');
  char bytes[16];
  if (inet_pton(v6 ? AF_INET6 : AF_INET, std::string(text).c_str(), bytes) != 1) {
    return std::nullopt;
  }
  return FromBytes({bytes, v6 ? 16U : 4U});
}

Address Address::FromBytes(std::string_view bytes) {
  absl::uint128 bits = 0;
  for (const char byte : bytes) bits = (bits << 8) | static_cast<uint8_t>(byte);
  return bytes.size() == 4 ? V4(static_cast<uint32_t>(bits)) : Address{bits};
}

bool Address::IsV4() const { return (bits >> 32) == kMappedPrefix; }

std::string Address::Bytes() const {
  std::string bytes;
  for (int shift = IsV4() ? 24 : 120; shift >= 0; shift -= 8) {
    bytes += static_cast<char>(bits >> shift);
  }
  return bytes;
}

std::string Address::ToString() const {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(IsV4() ? AF_INET : AF_INET6, Bytes().data(), text, sizeof(text));
}

std::optional<AddressRange> AddressRange::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Address> first = Address::Parse(text.substr(0, slash));
  if (!first) return std::nullopt;
  if (slash == std::string_view::npos) return AddressRange{*first};

  const std::string_view digits = text.substr(slash + 1);
  const int skipped = text.contains(':') ? 0 : kMappedLength;
  int length = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &length) ||
      length > 128 - skipped) {
    return std::nullopt;
  }
  return AddressRange{*first, skipped + length};
}

bool AddressRange::Contains(Address address) const {
  if (address.IsV4() && prefix_length < kMappedLength) return false;
  return prefix_length == 0 || ((address.bits ^ first.bits) >> (128 - prefix_length)) == 0;
}

Reach Classify(Address address) {
  static const auto& ranges = *new auto([] {
    std::vector<std::pair<AddressRange, Reach>> parsed;
    for (const auto& [text, reach] : kRanges) {
      parsed.emplace_back(*AddressRange::Parse(text), reach);
    }
    return parsed;
  }());
  static const AddressRange nat64 = *AddressRange::Parse("64:ff9b::/96");

  // On an IPv6-only network, this is how every IPv4 host is reached.
  if (nat64.Contains(address)) return Classify(V4(static_cast<uint32_t>(address.bits)));
  if (IsIsatap(address)) return Reach::kSpecial;
  for (const auto& [range, reach] : ranges) {
    if (range.Contains(address)) return reach;
  }
  return Reach::kSpecial;
}

}  // namespace tollbox::executor::egress
