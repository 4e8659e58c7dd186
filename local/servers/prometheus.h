#pragma once

#include <filesystem>
#include <string>

#include "libs/json/value.h"
#include "local/supervisor/supervisor.h"

namespace tollbox::local {

// The Prometheus of `tollbox up --monitor`. It listens on loopback, and loads the shipped rules.
struct Prometheus {
  std::string Url() const;
  // The page in monitoring/graphs, which it serves.
  std::string GraphsUrl() const;
  // `metrics_urls` are the services', by name.
  Program AsProgram(json::Value metrics_urls) const;

  std::filesystem::path program;
  // For its configuration and its samples.
  std::filesystem::path folder;
  int port = 0;
};

}  // namespace tollbox::local
