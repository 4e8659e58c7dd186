#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "common/async/task.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

// The servers that some hosts' requests are relayed to, in place of our routes.
namespace tollbox::gateway::http {

// A connection for one request. One task may read while another writes.
class Upstream {
 public:
  virtual ~Upstream() = default;

  // Gives some bytes, or none once the server has closed its end.
  virtual Task<Answer<std::string>> Read() = 0;
  // Nothing may follow the `last`. A server that has stopped reading is no fault, since it may have
  // answered, so what it misses is dropped.
  virtual Task<Answer<>> Write(std::string bytes, bool last) = 0;
};

class Upstreams {
 public:
  virtual ~Upstreams() = default;

  // Whether a request with this Host header is relayed.
  virtual bool Serves(std::string_view host) const = 0;
  // Once `stop` is requested, this call and those of the connection soon fail.
  virtual Task<Answer<std::unique_ptr<Upstream>>> Connect(const Origin& origin,
                                                          std::stop_token stop) const = 0;
};

// The 502 for a server that is not there, or does not speak HTTP.
inline std::unexpected<Problem> PortUnreachable(std::string_view detail) {
  Problem problem = MakeProblem(ProblemKind::kUnavailable, "port_unreachable", detail);
  problem.set_status(502);
  return std::unexpected(std::move(problem));
}

}  // namespace tollbox::gateway::http
