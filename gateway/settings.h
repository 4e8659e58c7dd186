#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/config/config.h"
#include "common/rpc/peer.h"
#include "operations/operation.h"

namespace tollbox::gateway {

// The `gateway` section of the config.
struct Settings {
  static absl::StatusOr<Settings> Read(const config::Section& root, const config::Section& section,
                                       const std::shared_ptr<tls::Identity>& identity = nullptr);

  std::string grpc_listen;
  std::string admin_listen;
  // What offers name, with no slash at the end. A request's Host header is never believed.
  std::string public_url;
  rpc::Peer payment;
  rpc::Peer iam;
  rpc::Peer executor;
  rpc::Peer ledger;
  // In-house mode: all but health needs a key.
  bool keys_required = false;
  bool capture_first = false;
  bool pause_sessions_on_stop = false;
  absl::Duration queue_timeout;
  operations::Ceilings ceilings;
};

}  // namespace tollbox::gateway
