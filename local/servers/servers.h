#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <string>
#include <utility>

#include "common/files/unique_fd.h"
#include "libs/evm/types.h"
#include "libs/json/value.h"
#include "local/supervisor/supervisor.h"

namespace tollbox::local {

// A loopback port that stays ours while its server starts, dies and starts again. The socket is
// bound but does not listen: the kernel gives the number to nobody else, and a server that sets
// SO_REUSEADDR can still listen on it.
class Port {
 public:
  // Zero takes any free port. FailedPrecondition: something listens there already.
  static absl::StatusOr<Port> Reserve(int number = 0);

  int number() const { return number_; }

 private:
  Port(int number, UniqueFd socket) : number_(number), socket_(std::move(socket)) {}

  int number_;
  UniqueFd socket_;
};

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

// What local/chain built: share/chain/chain.json, with chainId, usdc, payTo, payerKey and
// delegation.
absl::StatusOr<json::Value> ReadChainDescription();

// The local chain. anvil keeps it in memory and saves it only at a clean stop, so after any other
// it starts again from the built state, as a new instance.
struct Chain {
  struct Instance {
    std::string id;
    // An earlier instance was lost.
    bool replaces_another = false;
  };

  std::string Url() const;
  // The program "anvil". `on_start` is called before each start, with the instance that will run.
  Program AsProgram(std::function<absl::Status(const Instance&)> on_start) const;

  std::filesystem::path anvil;
  // Holds the saved state and the instance's id.
  std::filesystem::path folder;
  int port = 0;
  int64_t chain_id = 0;
  // Is given ether at each start, and USDC for refunds.
  evm::Address gas_wallet;
};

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

// OK if a GET of the URL answers 200 in time.
absl::Status CheckReady(std::string url, absl::Duration timeout);

}  // namespace tollbox::local
