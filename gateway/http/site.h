#pragma once

#include <boost/asio/io_context.hpp>
#include <list>
#include <optional>

#include "common/telemetry/metrics.h"
#include "gateway/http/router.h"
#include "gateway/http/wire.h"
#include "gateway/overload/doorman.h"

namespace tollbox::gateway::http {

// What a server's connections share. Use it in the I/O thread only.
struct Site {
  // A connection on which it is the client's turn.
  struct Waiting {
    Wire* wire;
    // No request has begun on it, so a stop closes it.
    bool idle;
  };

  boost::asio::io_context& io;
  const Router& router;
  Doorman& doorman;
  telemetry::Registry& metrics;
  bool stopping = false;
  // The one that has been silent longest is first, and makes way when the server is full.
  std::list<Waiting> waiting;
};

}  // namespace tollbox::gateway::http
