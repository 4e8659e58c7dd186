#include "gateway/http/server.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <sys/resource.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <thread>

#include "common/async/latch.h"
#include "common/async/scope.h"
#include "gateway/http/asio.h"
#include "gateway/http/connection.h"

namespace tollbox::gateway::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

// Past this, new clients wait in the kernel's backlog. Some descriptors are kept for other uses.
int MaxConnections() {
  constexpr rlim_t kWanted = 4096;
  constexpr rlim_t kSpare = 128;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min(files.rlim_max, std::max(files.rlim_cur, kWanted + kSpare));
  setrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int>(std::min(kWanted, files.rlim_cur - kSpare));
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

}  // namespace

struct Server::Impl {
  Impl(const Router& router, telemetry::Registry& metrics)
      : site{.io = io, .router = router, .metrics = metrics} {}

  Task<> Accept() {
    const int max_connections = MaxConnections();
    while (!site.stopping) {
      tcp::socket socket(io);
      if (connections >= max_connections ||
          co_await Completion([&](auto done) { acceptor.async_accept(socket, done); })) {
        co_await Sleep(absl::Milliseconds(10));
        co_await ReturnTo{io};
        continue;
      }
      const int on = 1;
      setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      scope.Spawn(Serve(std::move(socket)));
    }
  }

  Task<> Serve(tcp::socket socket) {
    ++connections;
    co_await ServeConnection(site, std::move(socket));
    --connections;
  }

  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> busy{io.get_executor()};
  tcp::acceptor acceptor{io};
  int port = 0;
  Site site;
  Scope scope;
  int connections = 0;
  std::jthread thread;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& address,
                                                      const Router& router,
                                                      telemetry::Registry& metrics) {
  ABSL_ASSIGN_OR_RETURN(const tcp::endpoint endpoint, ParseAddress(address));
  auto impl = std::make_unique<Impl>(router, metrics);
  try {
    impl->acceptor = tcp::acceptor(impl->io, endpoint);
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address, ": ", error.code().message()));
  }
  impl->port = impl->acceptor.local_endpoint().port();
  impl->scope.Spawn(impl->Accept());
  impl->thread = std::jthread([&io = impl->io] { io.run(); });
  return std::unique_ptr<Server>(new Server(std::move(impl)));
}

Server::Server(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Server::~Server() {
  Stop(absl::Seconds(10));
  impl_->busy.reset();
}

int Server::port() const { return impl_->port; }

bool Server::Stop(absl::Duration grace) {
  asio::post(impl_->io, [&impl = *impl_] {
    impl.site.stopping = true;
    impl.acceptor.close();
    for (tcp::socket* socket : impl.site.idle) shutdown(socket->native_handle(), SHUT_RD);
  });
  return impl_->scope.Drain(grace);
}

}  // namespace tollbox::gateway::http
