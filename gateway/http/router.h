#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/http/message.h"
#include "gateway/http/upstream.h"

namespace tollbox::gateway::http {

// Any page may call, pay and read every header. That is safe because no route takes a cookie: a
// call carries only the key or the payment that its script put there.
inline constexpr std::string_view kCorsHeaders =
    "Access-Control-Allow-Origin: *\r\nAccess-Control-Expose-Headers: *\r\n";

struct Route {
  // "*" means any.
  std::string method;
  // A placeholder matches one segment. One that ends the path matches all the rest, unless it is
  // {id}.
  std::string path;
  size_t max_body_bytes = 0;
  std::function<Task<Answer<Response>>(Request request)> handler;
  // The handler starts on the first piece of a large body, and reads the rest as it has room.
  bool streams_body = false;
  // With that: the body comes as someone types, so each piece is passed on at once, and the
  // silences between them may be long.
  bool body_is_live = false;
  // These two are for a route of another product's API, which our own listings leave out. The
  // first writes a refusal in that API's form. The second picks the requests that are meant for it,
  // where its path is not enough.
  Response (*refusal)(const Problem& problem) = nullptr;
  bool (*applies)(const Headers& headers) = nullptr;
};

class Router {
 public:
  void Add(Route route) { routes_.push_back(std::move(route)); }
  // The hosts that these serve never reach a route. They must outlive the router.
  void RelayTo(const Upstreams& upstreams) { upstreams_ = &upstreams; }

  const std::vector<Route>& routes() const { return routes_; }

  // Null if the request is for the routes.
  const Upstreams* UpstreamsFor(const Headers& headers) const;

  // Also sets the request's path, parameter and query. HEAD finds GET. Refuses with 404 or 405.
  Answer<const Route*> Match(std::string_view method, std::string_view target,
                             Request& request) const;

 private:
  std::vector<Route> routes_;
  const Upstreams* upstreams_ = nullptr;
};

}  // namespace tollbox::gateway::http
