#pragma once

#include <string>
#include <utility>

#include "gateway/http/upstream.h"
#include "gateway/sessions/client/port_address.h"
#include "gateway/sessions/client/session_client.h"

namespace tollbox::gateway {

// Leads from a host name below the ports' domain to the server in a session. iam-svc knows which
// port a name stands for, and the session's executor carries the bytes. Thread-safe.
class PortProxy final : public http::Upstreams {
 public:
  PortProxy(PortSettings settings, std::string public_url, const SessionClient& sessions)
      : settings_(std::move(settings)), public_url_(std::move(public_url)), sessions_(sessions) {}

  bool Serves(std::string_view host) const override;
  Task<Answer<std::unique_ptr<http::Upstream>>> Connect(const Origin& origin,
                                                        std::stop_token stop) const override;
  // Connects to a session's port, whether or not that is open. What the connection carries counts
  // against the job that opened it.
  Task<Answer<std::unique_ptr<http::Upstream>>> Dial(const Origin& origin, Session session,
                                                     int port, std::string job_id,
                                                     std::stop_token stop) const;

 private:
  // Refuses with 404 unless an open port has that name.
  Task<Answer<session::v1::FindPortResponse>> Find(std::string label) const;

  const PortSettings settings_;
  const std::string public_url_;
  const SessionClient& sessions_;
};

}  // namespace tollbox::gateway
