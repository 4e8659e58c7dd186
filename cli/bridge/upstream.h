#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "cli/client/gateway.h"
#include "libs/evm/signature.h"
#include "libs/json/value.h"

namespace tollbox::cli {

// A wallet that signs no more than its caps allow. A payment counts once it is signed, whatever the
// server says became of it, since the server could still collect it. Thread-safe.
class Purse {
 public:
  // In millionths of a dollar.
  struct Caps {
    int64_t each = 0;
    int64_t total = 0;
  };

  Purse(evm::PrivateKey wallet, Caps caps) : wallet_(wallet), caps_(caps) {}

  // Gives an x402 payment for the offer. FailedPrecondition says why there is none.
  absl::StatusOr<json::Value> Pay(const json::Value& offer, absl::Time now);

 private:
  const evm::PrivateKey wallet_;
  const Caps caps_;
  absl::Mutex mutex_;
  int64_t signed_for_ ABSL_GUARDED_BY(mutex_) = 0;
};

// A client of a gateway's MCP server, which pays when it is asked to. Thread-safe.
class Upstream {
 public:
  // `gateway` has no wallet. With no `purse`, an offer is passed on as it is.
  Upstream(Gateway gateway, std::unique_ptr<Purse> purse)
      : gateway_(std::move(gateway)), purse_(std::move(purse)) {}

  // Gives the JSON-RPC response to a request. A call is paid for at most once.
  absl::StatusOr<json::Value> Ask(json::Value request);

  // Gives a tool's structured content, uncut. A refusal is Aborted, with its code and detail.
  absl::StatusOr<json::Value> Use(std::string_view tool, json::Value arguments);

 private:
  absl::StatusOr<json::Value> Post(const json::Value& request) const;
  absl::StatusOr<json::Value> PostPatiently(const json::Value& request) const;
  absl::StatusOr<json::Value> CallTool(json::Value request);

  // A wallet has no key to show for a free call, so the bridge keeps its sessions' tokens.
  std::string TokenFor(const json::Value& params);
  void Remember(const json::Value& params, const json::Value& answer);

  const Gateway gateway_;
  const std::unique_ptr<Purse> purse_;
  absl::Mutex mutex_;
  // Of the newest session with each label, and of the newest of all.
  std::map<std::string, std::string> tokens_ ABSL_GUARDED_BY(mutex_);
  std::string newest_token_ ABSL_GUARDED_BY(mutex_);
};

// A tool's result with these fields, as the gateway would give it.
json::Value ToolResult(const json::Value& fields, bool failed);

}  // namespace tollbox::cli
