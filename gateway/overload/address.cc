#include "gateway/overload/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

namespace tollbox::gateway {
namespace {

// IPv4 addresses are kept as IPv6 sockets report them, in ::ffff:0:0/96.
constexpr uint64_t kV4Prefix = 0xffff;

bool IsV4(absl::uint128 address) { return (address >> 32) == kV4Prefix; }

std::optional<absl::uint128> ParseAddress(std::string_view text) {
  const std::string bare(text.substr(0, text.find('%')));
  if (in_addr v4{}; inet_pton(AF_INET, bare.c_str(), &v4) == 1) {
    return kV4Prefix << 32 | ntohl(v4.s_addr);
  }
  std::array<uint8_t, 16> bytes{};
  if (inet_pton(AF_INET6, bare.c_str(), bytes.data()) != 1) return std::nullopt;
  absl::uint128 address = 0;
  for (const uint8_t byte : bytes) address = address << 8 | byte;
  return address;
}

std::string ToText(absl::uint128 address) {
  std::array<uint8_t, 16> bytes{};
  for (int i = 0; i < 16; ++i) bytes[15 - i] = static_cast<uint8_t>(address >> (8 * i));
  std::array<char, INET6_ADDRSTRLEN> text{};
  return IsV4(address) ? inet_ntop(AF_INET, &bytes[12], text.data(), text.size())
                       : inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

// Some proxies add the port: "192.0.2.1:4000" or "[2001:db8::1]:4000".
std::optional<absl::uint128> ParseHop(std::string_view hop) {
  hop = absl::StripAsciiWhitespace(hop);
  if (hop.starts_with('[')) return ParseAddress(hop.substr(1, hop.find(']') - 1));
  return ParseAddress(std::ranges::count(hop, ':') == 1 ? hop.substr(0, hop.find(':')) : hop);
}

}  // namespace

std::optional<AddressRange> AddressRange::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<absl::uint128> first = ParseAddress(text.substr(0, slash));
  const uint32_t width = text.contains(':') ? 128 : 32;
  uint32_t fixed = width;
  if (!first || (slash != text.npos && !absl::SimpleAtoi(text.substr(slash + 1), &fixed)) ||
      fixed > width) {
    return std::nullopt;
  }
  const int free_bits = static_cast<int>(width - fixed);
  return AddressRange(*first, free_bits == 128 ? 0 : absl::Uint128Max() << free_bits);
}

bool AddressRange::Contains(std::string_view address) const {
  const std::optional<absl::uint128> parsed = ParseAddress(address);
  return parsed && (*parsed & mask_) == first_;
}

bool IsAmong(std::string_view address, std::span<const AddressRange> networks) {
  return std::ranges::any_of(networks,
                             [&](const AddressRange& one) { return one.Contains(address); });
}

std::string FindClient(std::string_view peer, const Headers& headers,
                       std::span<const AddressRange> trusted_proxies) {
  std::string client = ParseAddress(peer).transform(ToText).value_or(std::string(peer));
  for (const auto& [name, value] : headers | std::views::reverse) {
    if (name != "x-forwarded-for") continue;
    const std::vector<std::string_view> hops = absl::StrSplit(value, ',', absl::SkipWhitespace());
    for (const std::string_view hop : hops | std::views::reverse) {
      const std::optional<absl::uint128> earlier = ParseHop(hop);
      if (!earlier || !IsAmong(client, trusted_proxies)) return client;
      client = ToText(*earlier);
    }
  }
  return client;
}

std::string ClientNetworkOf(std::string_view address) {
  const std::optional<absl::uint128> parsed = ParseAddress(address);
  if (!parsed) return std::string(address);
  return ToText(IsV4(*parsed) ? *parsed : *parsed >> 64 << 64);
}

}  // namespace tollbox::gateway
