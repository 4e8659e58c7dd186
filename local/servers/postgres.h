#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>

#include "local/supervisor/supervisor.h"

namespace tollbox::local {

// A private PostgreSQL, on loopback behind a password. It refuses to run as root, so for root it
// runs as `nobody`.
struct Postgres {
  std::string Url() const;
  // The program "postgres". Its first start creates the cluster.
  Program AsProgram() const;

  std::filesystem::path cluster;
  int port = 0;
  // Letters and digits. It is fixed when the cluster is created.
  std::string password;
  // Skips every flush to disk, for data that will be thrown away.
  bool disposable = false;
};

}  // namespace tollbox::local
