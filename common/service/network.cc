#include "common/service/network.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>

#include "common/tls/identity.h"

namespace tollbox::service {
namespace {

bool IsAddress(std::string_view address) {
  if (absl::ConsumePrefix(&address, "unix:")) return !address.empty();
  // gRPC's own form for a name, which may say which DNS server to ask.
  if (address.starts_with("dns://")) address.remove_prefix(address.rfind('/') + 1);
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  return colon != 0 && colon != address.npos && address.find_first_of(" ,/") == address.npos &&
         absl::SimpleAtoi(address.substr(colon + 1), &port) && port > 0 && port <= UINT16_MAX;
}

std::shared_ptr<tls::Identity> ReadIdentity(const config::Section& section, std::string_view key,
                                            const std::string& name) {
  const config::Section block = section.Child(key);
  if (!section.Has(key)) return nullptr;
  bool complete = true;
  const auto path = [&](std::string_view file) {
    const std::optional<std::filesystem::path> found = block.Path(file);
    if (!found) block.Reject(file, "must be set");
    complete = complete && found;
    return found.value_or("");
  };
  const tls::Files files{path("cert_file"), path("key_file"), name.empty() ? "" : path("ca_file")};
  if (!complete) return nullptr;
  auto identity = tls::Identity::Load(files, name);
  if (identity.ok()) return *identity;
  section.Reject(key, absl::StrCat("is not usable: ", identity.status().message()));
  return nullptr;
}

}  // namespace

rpc::Peer ReadPeer(const config::Section& section, std::string_view service,
                   std::shared_ptr<tls::Identity> identity) {
  const std::string key = absl::StrCat(service, "_address");
  rpc::Peer peer{std::string(service), section.List(key), std::move(identity)};
  if (peer.addresses.empty()) section.Reject(key, "must be set");
  if (!std::ranges::all_of(peer.addresses, IsAddress)) {
    section.Reject(key, "must be host:port or unix:PATH, or a list such as [a:9001, b:9001]");
  }
  return peer;
}

std::shared_ptr<tls::Identity> ReadMutualTls(const config::Section& section,
                                             std::string_view service) {
  return ReadIdentity(section, "mtls", tls::NameOf(service));
}

std::shared_ptr<tls::Identity> ReadPublicTls(const config::Section& section) {
  return ReadIdentity(section, "tls", "");
}

bool IsLocal(std::string_view address) {
  const std::string host(address.substr(0, address.rfind(':')));
  in_addr ip{};
  return address.starts_with("unix:") || host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ip) == 1 && host.starts_with("127."));
}

}  // namespace tollbox::service
