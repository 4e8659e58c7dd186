#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <set>

#include "common/telemetry/metrics.h"
#include "gateway/http/router.h"

namespace tollbox::gateway::http {

// What a server's connections share. Use it in the I/O thread only.
struct Site {
  boost::asio::io_context& io;
  const Router& router;
  telemetry::Registry& metrics;
  bool stopping = false;
  // Connections that are waiting for a request, which a stop closes.
  std::set<boost::asio::ip::tcp::socket*> idle;
};

// Answers requests until the client leaves, stalls or breaks the protocol.
Task<> ServeConnection(Site& site, boost::asio::ip::tcp::socket socket);

}  // namespace tollbox::gateway::http
