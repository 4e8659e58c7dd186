#include <absl/strings/str_cat.h>
#include <arpa/inet.h>
#include <sys/socket.h>

#include "common/files/unique_fd.h"
#include "common/testing/support.h"
#include "gateway/http/server.h"

namespace tollbox::gateway::http {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// One end of a connection.
struct TestPeer {
  void Say(std::string_view bytes) const {
    EXPECT_EQ(send(fd.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  // All that comes up to the end of `mark`, or of the connection.
  std::string Hear(std::string_view mark = "the end") const {
    std::string heard;
    for (char c = 0; !heard.ends_with(mark) && read(fd.get(), &c, 1) == 1;) heard += c;
    return heard;
  }

  UniqueFd fd;
};

class SocketUpstream final : public Upstream {
 public:
  SocketUpstream(UniqueFd fd, const std::stop_token& stop)
      : fd_(std::move(fd)), on_stop_(stop, [this] { shutdown(fd_.get(), SHUT_RDWR); }) {}

  Task<Answer<std::string>> Read() override {
    for (std::array<char, 65536> piece;; co_await Sleep(absl::Milliseconds(1))) {
      const ssize_t got = recv(fd_.get(), piece.data(), piece.size(), MSG_DONTWAIT);
      if (got > 0) co_return std::string(piece.data(), got);
      if (got == 0 || errno != EAGAIN) co_return "";
    }
  }

  Task<Answer<>> Write(std::string bytes, bool /*last*/) override {
    while (!bytes.empty()) {
      const ssize_t sent = send(fd_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN) break;
      if (sent < 0) co_await Sleep(absl::Milliseconds(1));
      if (sent > 0) bytes.erase(0, sent);
    }
    co_return {};
  }

 private:
  const UniqueFd fd_;
  const std::stop_callback<std::function<void()>> on_stop_;
};

// The test plays the client, and the server behind the host "port".
class RelayTest : public testing::Test, public Upstreams {
 protected:
  void SetUp() override {
    router_.RelayTo(*this);
    server_ = test::Must(Server::Start("127.0.0.1:0", nullptr, router_, admission_, metrics_));
  }

  bool Serves(std::string_view host) const override { return host == "port"; }

  Task<Answer<std::unique_ptr<Upstream>>> Connect(const Origin& origin,
                                                  std::stop_token stop) const override {
    UniqueFd fd(next_upstream_.exchange(-1));
    if (!fd.valid()) co_return PortUnreachable("Nothing listens.");
    origin.ticket->NoteSessionTraffic();
    co_return std::make_unique<SocketUpstream>(std::move(fd), stop);
  }

  // The server that gets the next request.
  TestPeer Listen() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    next_upstream_ = ends[0];
    return {UniqueFd(ends[1])};
  }

  TestPeer Ask(std::string_view request) const {
    TestPeer client{UniqueFd(socket(AF_INET, SOCK_STREAM, 0))};
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(server_->port()),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(client.fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              0);
    client.Say(request);
    return client;
  }

  static constexpr std::string_view kGet = "GET /healthz HTTP/1.1\r\nHost: port\r\n\r\n";
  static constexpr std::string_view kHeadEnd = "\r\n\r\n";

  // From 192.0.2.`host`, by the word of a trusted proxy.
  static std::string Handshake(int host) {
    return absl::StrCat("GET / HTTP/1.1\r\nHost: port\r\nX-Forwarded-For: 192.0.2.", host,
                        "\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n\r\n");
  }

  // Gives the client and the server.
  std::pair<TestPeer, TestPeer> OpenTunnel(int host = 1) {
    TestPeer server = Listen();
    TestPeer client = Ask(Handshake(host));
    EXPECT_THAT(server.Hear(kHeadEnd), EndsWith("Upgrade: websocket\r\n\r\n"));
    server.Say("HTTP/1.1 101 Go\r\n\r\n");
    EXPECT_THAT(client.Hear(kHeadEnd), StartsWith("HTTP/1.1 101"));
    return {std::move(client), std::move(server)};
  }

  mutable std::atomic<int> next_upstream_ = -1;
  Router router_;
  telemetry::Registry metrics_;
  // Its clock stands still, so no allowance comes back by itself.
  AdmissionController admission_{{.trusted_proxies = {*AddressRange::Parse("127.0.0.1")},
                                  .max_connections = 16,
                                  .free_requests_per_minute = 3},
                                 metrics_,
                                 [] { return absl::UnixEpoch(); }};
  std::unique_ptr<Server> server_;
};

TEST_F(RelayTest, StreamsBothBodiesAtOnce) {
  const TestPeer server = Listen();
  const TestPeer client =
      Ask("PUT /a?b HTTP/1.1\r\nHost: port\r\nX-Forwarded-For: forged, 192.0.2.1\r\nExpect: "
          "100-continue\r\n"
          "Transfer-Encoding: chunked\r\n\r\n");
  EXPECT_THAT(client.Hear(kHeadEnd), StartsWith("HTTP/1.1 100"));
  client.Say("3;extension\r\none\r\n");
  EXPECT_EQ(server.Hear("one\r\n"),
            "PUT /a?b HTTP/1.1\r\nhost: port\r\nX-Forwarded-For: 192.0.2.1\r\nConnection: close\r\n"
            "Transfer-Encoding: chunked\r\n\r\n3\r\none\r\n");
  server.Say("HTTP/1.1 200 OK\r\n\r\nevent");
  EXPECT_THAT(client.Hear("event\r\n"), AllOf(EndsWith("event\r\n"), Not(HasSubstr("Access-"))));
  client.Say("0\r\n\r\n");
  EXPECT_EQ(server.Hear(kHeadEnd), "0\r\n\r\n");
  shutdown(server.fd.get(), SHUT_WR);
  EXPECT_EQ(client.Hear(), "0\r\n\r\n");
}

TEST_F(RelayTest, OnlyRequestsThatFindNoPortCountAgainstTheRate) {
  const TestPeer client = Ask("");
  for (int request = 0; request < 10; ++request) {
    const TestPeer server = Listen();
    client.Say(kGet);
    server.Hear(kHeadEnd);
    server.Say("HTTP/1.1 204 None\r\n\r\n");
    ASSERT_THAT(client.Hear(kHeadEnd), StartsWith("HTTP/1.1 204"));
  }
  for (const char* status : {"502", "502", "502", "429"}) {
    EXPECT_THAT(Ask(kGet).Hear(),
                AllOf(StartsWith(absl::StrCat("HTTP/1.1 ", status)), Not(HasSubstr("Access-"))));
  }
}

TEST_F(RelayTest, AnEarlyAnswerReachesAClientThatIsStillSending) {
  const TestPeer server = Listen();
  const TestPeer client =
      Ask("PUT / HTTP/1.1\r\nHost: port\r\nContent-Length: 900000000000000\r\n\r\nstart");
  server.Hear("start");
  server.Say("HTTP/1.1 413 Much\r\nContent-Length: 0\r\n\r\n");
  EXPECT_THAT(client.Hear(), AllOf(StartsWith("HTTP/1.1 413"), HasSubstr("Connection: close")));
}

TEST_F(RelayTest, AClientThatLeavesClosesItsUpstream) {
  const TestPeer server = Listen();
  {
    const TestPeer client = Ask(kGet);
    server.Hear(kHeadEnd);
  }
  EXPECT_EQ(server.Hear(), "");
}

TEST_F(RelayTest, ATunnelCarriesBothWaysUntilEitherEndLeaves) {
  for (const bool client_leaves : {true, false}) {
    auto [client, server] = OpenTunnel(client_leaves ? 1 : 2);
    server.Say("first");
    client.Say("second");
    EXPECT_EQ(server.Hear("second"), "second");
    EXPECT_EQ(client.Hear("first"), "first");
    (client_leaves ? client : server) = {};
    EXPECT_EQ((client_leaves ? server : client).Hear(), "");
  }
}

TEST_F(RelayTest, AStopEndsTunnels) {
  auto [client, server] = OpenTunnel();
  server_->Close();
  EXPECT_EQ(client.Hear(), "");
  client = {};
  EXPECT_TRUE(server_->Stop(absl::Seconds(60)));
}

TEST_F(RelayTest, RefusedRequestsTakeNoRoomWhileTheyLinger) {
  std::vector<TestPeer> refused;
  for (int count = 0; count < 8; ++count) {
    refused.push_back(Ask("POST / HTTP/1.1\r\nHost: port\r\nContent-Length: 1\r\n\r\n"));
    EXPECT_THAT(refused.back().Hear(), Not(HasSubstr("overloaded")));
  }
  OpenTunnel();
}

TEST_F(RelayTest, OneClientLeavesRoomForOthersAndAllLeaveRoomForTheApi) {
  const auto refusal_of = [&](int host) {
    const TestPeer server = Listen();
    return Ask(Handshake(host)).Hear();
  };
  const auto first = OpenTunnel(1);
  EXPECT_THAT(refusal_of(1), HasSubstr("Your address has too many"));
  const std::array others = {OpenTunnel(2), OpenTunnel(3), OpenTunnel(4)};
  EXPECT_THAT(refusal_of(5), HasSubstr("The gateway has too many"));
  EXPECT_THAT(Ask("GET / HTTP/1.1\r\n\r\n").Hear(kHeadEnd), StartsWith("HTTP/1.1 404"));
}

}  // namespace
}  // namespace tollbox::gateway::http
