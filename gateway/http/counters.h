#pragma once

#include <string>

#include "common/telemetry/metrics.h"
#include "gateway/http/router.h"

namespace tollbox::gateway::http {

// The route under which a request that matched none is counted.
inline constexpr char kNoRoute[] = "none";

// Starts every series of the two counters below at zero.
void CreateCounters(telemetry::Registry& metrics, const Router& router);

telemetry::Counter& RequestCounter(telemetry::Registry& metrics, const std::string& route,
                                   int status);
telemetry::Counter& PortRequestCounter(telemetry::Registry& metrics, bool relayed);

}  // namespace tollbox::gateway::http
