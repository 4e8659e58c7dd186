#pragma once

#include <memory>
#include <string>
#include <vector>

namespace tollbox::tls {
class Identity;
}

namespace tollbox::rpc {

inline constexpr size_t kMaxMessageBytes = 64 << 20;

// Another service, and how to reach it.
struct Peer {
  // With an identity, its replicas must bear this service's certificate.
  std::string service;
  // Each is "unix:PATH" or "host:port". A DNS name stands for all of its records.
  std::vector<std::string> addresses;
  // Ours, for mutual TLS. Without one, calls are in plain text.
  std::shared_ptr<tls::Identity> identity;
};

}  // namespace tollbox::rpc
