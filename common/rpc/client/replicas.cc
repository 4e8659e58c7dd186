#include "common/rpc/client/replicas.h"

#include <absl/log/absl_check.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <arpa/inet.h>
#include <grpcpp/create_channel.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "common/rpc/credentials.h"
#include "common/rpc/wire.h"
#include "common/tls/identity.h"

namespace tollbox::rpc {
namespace {

// A replica that has gone is not dialled for ever.
constexpr absl::Duration kPinnedIdleTime = absl::Minutes(1);
constexpr int kStreamWindowBytes = 256 << 10;
constexpr char kBalanceWithHealth[] =
    R"({"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}})";

// How long this process has run or waited for a processor. Its age would also count the sleep of a
// script that executed it.
absl::Duration TimeRunnable() noexcept {
  int64_t running = 0, waiting = 0;
  std::ifstream("/proc/self/schedstat") >> running >> waiting;
  return absl::Nanoseconds(running + waiting);
}

// Some hundredths of a second on an ordinary machine. Where it is seconds, dialling at the usual
// rate would take the processor from the peers that are starting.
const absl::Duration kTimeToLoad = TimeRunnable();

int MillisecondsWithin(absl::Duration time, int least, int most) {
  return static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(time), least, most));
}

bool IsDnsName(const std::string& address) {
  in_addr ignored{};
  return !address.starts_with("unix:") && !address.starts_with('[') &&
         inet_pton(AF_INET, address.substr(0, address.rfind(':')).c_str(), &ignored) != 1;
}

grpc::ChannelArguments ArgumentsFor(const Peer& peer, const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS,
                   MillisecondsWithin(kTimeToLoad / 2, 200, 5000));
  // A proxy in the environment is meant for the internet, not for our own services.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  if (peer.service.empty()) return arguments;

  // Despite its name, how long a connection may take. A frozen replica's kernel still accepts them.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
                   MillisecondsWithin(2 * kTimeToLoad, kPingTimeoutMs, 60'000));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(kPingTimeoutArgument, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  arguments.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS,
                   static_cast<int>(absl::ToInt64Milliseconds(kPinnedIdleTime)));
  if (peer.identity) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, tls::NameOf(peer.service));
  // Where there is no other replica to turn to, an unhealthy one is still worth a try.
  if (peer.addresses.size() > 1 || IsDnsName(address)) {
    arguments.SetServiceConfigJSON(kBalanceWithHealth);
  }
  return arguments;
}

}  // namespace

bool Replicas::Route::IsBalanced() const { return IsDnsName(address); }

std::string Replicas::Route::ReplicaBehind(const std::string& peer) const {
  if (!IsBalanced()) return address;
  // Such as "ipv4:127.0.0.1:4000" or "ipv6:%5B::1%5D:4000".
  return absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}});
}

Replicas::Replicas(const Peer& peer) : Replicas(peer, ChannelCredentialsFor(peer)) {}

Replicas::Replicas(const Peer& peer, std::shared_ptr<grpc::ChannelCredentials> credentials)
    : peer_(peer), credentials_(std::move(credentials)) {
  ABSL_CHECK(!peer.addresses.empty());
  for (const std::string& address : peer.addresses) {
    const std::string target = ToTarget(absl::StripPrefix(address, "https://"));
    grpc::ChannelArguments arguments = ArgumentsFor(peer, address);
    Route& route =
        routes_.emplace_back(address, grpc::CreateCustomChannel(target, credentials_, arguments));
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindowBytes);
    route.streams = grpc::CreateCustomChannel(target, credentials_, arguments);
    if (!peer.service.empty()) route.batches = std::make_unique<BatchClient>(route.channel);
  }
}

const Replicas::Route& Replicas::Pick() {
  if (routes_.size() == 1) return routes_.front();
  std::vector<const Route*> ready;
  const Route* fallback = &routes_.front();
  for (const Route& route : routes_) {
    if (route.IsStalled()) continue;
    const grpc_connectivity_state state = route.channel->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) ready.push_back(&route);
    if (state != GRPC_CHANNEL_TRANSIENT_FAILURE) fallback = &route;
  }
  // Not in turn: a job that makes two calls would always send the heavier to the same replica.
  thread_local std::minstd_rand random(std::random_device{}());
  return ready.empty() ? *fallback : *ready[random() % ready.size()];
}

std::shared_ptr<Replicas> Replicas::Only(const std::string& replica) {
  if (routes_.size() == 1 && routes_.front().address == replica) return shared_from_this();
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(mutex_);
  Pinned& pinned = pinned_[replica];
  pinned.used = now;
  if (pinned.replica == nullptr) {
    pinned.replica =
        std::make_shared<Replicas>(Peer{peer_.service, {replica}, peer_.identity}, credentials_);
    std::erase_if(pinned_,
                  [&](const auto& old) { return old.second.used < now - kPinnedIdleTime; });
  }
  return pinned.replica;
}

}  // namespace tollbox::rpc
