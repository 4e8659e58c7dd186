#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/rpc/client/batch_client.h"
#include "common/rpc/peer.h"

namespace tollbox::rpc {

// The channels to one peer: one for each address, since gRPC takes no list of names. gRPC balances
// among a name's records, and watches the health of every replica. Thread-safe.
class Replicas : public std::enable_shared_from_this<Replicas> {
 public:
  struct Route {
    // It is a DNS name, so gRPC chooses among its records.
    bool IsBalanced() const;
    // The address of the replica that gRPC calls `peer`.
    std::string ReplicaBehind(const std::string& peer) const;
    // Its one replica has stopped reading, so whatever else is sent would only pile up.
    bool IsStalled() const { return *overdue_calls > 0 && !IsBalanced(); }

    std::string address;
    std::shared_ptr<grpc::Channel> channel;
    // Its window is fixed, so that a stream that nobody reads takes little memory.
    std::shared_ptr<grpc::Channel> streams;
    // Null unless the peer is one of our services.
    std::unique_ptr<BatchClient> batches;
    // Calls past their deadlines that gRPC has yet to end. They may outlive the route.
    std::shared_ptr<std::atomic<int>> overdue_calls = std::make_shared<std::atomic<int>>(0);
  };

  explicit Replicas(const Peer& peer);
  Replicas(const Peer& peer, std::shared_ptr<grpc::ChannelCredentials> credentials);

  // One that is ready, or else the likeliest to become so.
  const Route& Pick();

  std::shared_ptr<Replicas> Only(const std::string& replica);

 private:
  struct Pinned {
    std::shared_ptr<Replicas> replica;
    absl::Time used;
  };

  const Peer peer_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::vector<Route> routes_;
  absl::Mutex mutex_;
  std::map<std::string, Pinned> pinned_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::rpc
