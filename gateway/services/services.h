#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/rpc/client/client.h"
#include "gateway/settings.h"
#include "operations/problem.h"

namespace tollbox::gateway {

// For a call that waits on nothing slower than a database.
inline constexpr absl::Duration kCallTimeout = absl::Seconds(15);

// One of the services behind the gateway.
class Service {
 public:
  explicit Service(const rpc::Peer& peer) : name_(peer.service), client_(peer) {}

  std::string_view name() const { return name_; }
  const rpc::Client& client() const { return client_; }

  // One replica, as Ask named it.
  Service At(const std::string& replica) const {
    Service one = *this;
    one.client_ = client_.At(replica);
    return one;
  }

  // A call that fails is refused as unavailable.
  template <typename Response>
  Task<Answer<Response>> Ask(const google::protobuf::Message& request,
                             absl::Duration timeout = kCallTimeout,
                             std::string* replica = nullptr) const {
    absl::StatusOr<Response> response = co_await client_.Call<Response>(request, timeout, replica);
    if (!response.ok()) co_return std::unexpected(Broken(request, response.status()));
    co_return *std::move(response);
  }

  // Logs the cause, and gives a refusal that does not reveal it.
  Problem Broken(const google::protobuf::Message& request, const absl::Status& cause) const;

 private:
  std::string name_;
  rpc::Client client_;
};

class Enforcer;

struct Services {
  explicit Services(const Settings& settings);
  ~Services();

  struct Health {
    std::string_view service;
    absl::Status status;
  };
  Task<std::vector<Health>> CheckHealth() const;

  Service payment;
  Service iam;
  Service executor;
  Service ledger;
  // Carries the operator's word from iam-svc to the executors. Last, since it calls them at once.
  const std::unique_ptr<Enforcer> enforcer;
};

}  // namespace tollbox::gateway
