#include "gateway/http/counters.h"

namespace tollbox::gateway::http {

void CreateCounters(telemetry::Registry& metrics, const Router& router) {
  for (const int status : {200, 201, 202, 204, 400, 401, 402, 403, 404, 405, 408,
                           409, 410, 413, 415, 429, 431, 500, 501, 502, 503}) {
    RequestCounter(metrics, kNoRoute, status);
    for (const Route& route : router.routes()) RequestCounter(metrics, route.path, status);
  }
  for (const bool relayed : {false, true}) PortRequestCounter(metrics, relayed);
}

telemetry::Counter& RequestCounter(telemetry::Registry& metrics, const std::string& route,
                                   int status) {
  return metrics.GetCounter("tollbox_gateway_http_requests_total", "HTTP requests answered.",
                            {{"route", route}, {"status", std::to_string(status)}});
}

telemetry::Counter& PortRequestCounter(telemetry::Registry& metrics, bool relayed) {
  return metrics.GetCounter("tollbox_gateway_port_requests_total", "Requests to sessions' ports.",
                            {{"result", relayed ? "relayed" : "refused"}});
}

}  // namespace tollbox::gateway::http
