#include "gateway/http/server.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <sys/resource.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <thread>
#include <unordered_map>

#include "common/async/cork.h"
#include "common/async/latch.h"
#include "common/async/scope.h"
#include "gateway/http/connection.h"
#include "gateway/http/counters.h"
#include "gateway/http/socket.h"

namespace tollbox::gateway::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

// As many as are wanted, if the process can have the descriptors. Some are kept for other uses.
int64_t MaxConnections(rlim_t wanted) {
  constexpr rlim_t kSpare = 256;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min(files.rlim_max, std::max(files.rlim_cur, 2 * wanted + kSpare));
  setrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int64_t>(std::min(wanted, files.rlim_cur - kSpare));
}

absl::StatusOr<tcp::endpoint> ParseAddress(std::string_view address) {
  const size_t colon = address.rfind(':');
  std::string_view host = absl::StripSuffix(absl::StripPrefix(address.substr(0, colon), "["), "]");
  if (host == "localhost") host = "127.0.0.1";
  Error error;
  const asio::ip::address ip = asio::ip::make_address(host, error);
  uint32_t port = 0;
  if (error || !absl::SimpleAtoi(address.substr(colon + 1), &port) || port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot listen on ", address, ": write it as 127.0.0.1:8402 or [::]:8402"));
  }
  return tcp::endpoint(ip, port);
}

// Requests that arrive together make their first calls together.
void RunInBursts(asio::io_context& io) {
  constexpr int kMostHandlers = 256;
  while (!io.stopped()) {
    const Cork cork;
    io.run_one();
    for (int ran = 1; ran < kMostHandlers && io.poll_one() > 0; ++ran) continue;
  }
}

}  // namespace

struct Server::Impl {
  Impl(const Router& router, AdmissionController& admission, telemetry::Registry& metrics)
      : state{.io = io, .router = router, .admission = admission, .metrics = metrics},
        max_connections(MaxConnections(admission.limits().max_connections)) {}

  Task<> Accept() {
    while (!state.stopping) {
      tcp::socket socket(io);
      tcp::endpoint peer;
      if (co_await Completion([&](auto done) { acceptor.async_accept(socket, peer, done); })) {
        co_await Sleep(absl::Milliseconds(10));
        co_await ReturnTo{io};
        continue;
      }
      const int on = 1;
      setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      scope.Spawn(Serve(std::move(socket), peer.address().to_string()));
    }
  }

  Task<> Serve(tcp::socket socket, std::string peer) {
    const std::string client = ClientNetworkOf(peer);
    if (!MakeRoom(client, IsAmong(peer, state.admission.limits().trusted_proxies))) co_return;
    ++connections;
    ++connections_of[client];
    co_await ServeConnection(state, std::make_shared<ClientSocket>(std::move(socket), tls.get()),
                             peer);
    --connections;
    if (--connections_of[client] == 0) connections_of.erase(client);
  }

  // Clients that connect and say little must not keep others out, so the most silent one goes.
  bool MakeRoom(const std::string& client, bool is_proxy) {
    const auto own = connections_of.find(client);
    if (!is_proxy && own != connections_of.end() && own->second >= max_connections / 4) {
      state.admission.Count(ShedReason::kClientConnections);
      return false;
    }
    if (connections < max_connections) return true;
    state.admission.Count(ShedReason::kConnections);
    if (state.waiting.empty()) return false;
    state.waiting.front().socket->Interrupt();
    state.waiting.splice(state.waiting.end(), state.waiting, state.waiting.begin());
    return true;
  }

  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> busy{io.get_executor()};
  tcp::acceptor acceptor{io};
  int port = 0;
  ServerState state;
  Scope scope;
  std::unique_ptr<TlsContext> tls;
  const int64_t max_connections;
  int64_t connections = 0;
  std::unordered_map<std::string, int64_t> connections_of;
  std::jthread thread;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& address,
                                                      std::shared_ptr<tls::Identity> identity,
                                                      const Router& router,
                                                      AdmissionController& admission,
                                                      telemetry::Registry& metrics) {
  ABSL_ASSIGN_OR_RETURN(const tcp::endpoint endpoint, ParseAddress(address));
  CreateCounters(metrics, router);
  auto impl = std::make_unique<Impl>(router, admission, metrics);
  if (identity) impl->tls = std::make_unique<TlsContext>(std::move(identity));
  if (impl->tls && impl->tls->Current() == nullptr) {
    return absl::InvalidArgumentError("gateway.tls is not usable");
  }
  try {
    impl->acceptor = tcp::acceptor(impl->io, endpoint);
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address, ": ", error.code().message()));
  }
  impl->port = impl->acceptor.local_endpoint().port();
  impl->scope.Spawn(impl->Accept());
  impl->thread = std::jthread(RunInBursts, std::ref(impl->io));
  return std::unique_ptr<Server>(new Server(std::move(impl)));
}

Server::Server(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Server::~Server() {
  Stop(absl::Seconds(10));
  impl_->busy.reset();
}

int Server::port() const { return impl_->port; }

void Server::Close() {
  asio::post(impl_->io, [&impl = *impl_] {
    impl.state.stopping = true;
    impl.state.stopped.request_stop();
    impl.acceptor.close();
    for (const auto& [socket, idle] : impl.state.waiting) {
      if (idle) socket->Interrupt();
    }
  });
}

bool Server::Stop(absl::Duration grace) {
  Close();
  return impl_->scope.Drain(grace);
}

}  // namespace tollbox::gateway::http
