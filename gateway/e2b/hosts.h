#pragma once

#include "gateway/e2b/backend.h"
#include "gateway/ports/port_proxy.h"

namespace tollbox::gateway::e2b {

// Serves the host names that `getHost` makes up, PORT-ID.DOMAIN, and leaves all others to the port
// proxy. The id is public, so a request needs the traffic token unless the sandbox has public
// ports. No call opens such a port, so the first request that finds a server there does.
class Hosts final : public http::Upstreams {
 public:
  Hosts(const Backend& backend, const PortProxy& proxy) : backend_(backend), proxy_(proxy) {}

  bool Serves(std::string_view host) const override { return proxy_.Serves(host); }
  Task<Answer<std::unique_ptr<http::Upstream>>> Connect(const Origin& origin,
                                                        std::stop_token stop) const override;

 private:
  // Refuses with 404 unless the request may reach that sandbox's ports.
  Task<Answer<Session>> FindSandbox(const Origin& origin, std::string id) const;

  const Backend& backend_;
  const PortProxy& proxy_;
};

}  // namespace tollbox::gateway::e2b
