// The proxy's decisions, with no traffic. Its wiring is tested on the whole stack.
#include "executor-svc/egress/proxy.h"

#include <absl/strings/str_split.h>
#include <sys/socket.h>

#include <random>

#include "common/testing/support.h"
#include "executor-svc/egress/allow_list.h"
#include "executor-svc/guest/splice.h"

namespace tollbox::executor::egress {
namespace {

using test::FailsWith;
using test::Must;

absl::StatusOr<AllowList> ListOf(const std::vector<std::string>& entries) {
  return AllowList::Parse(entries);
}

TEST(AllowList, CoversJustWhatIsListed) {
  const AllowList list =
      Must(ListOf({"packages", "*.Example.test", "git.test:22", "[fd00::1]", "localhost:8080"}));
  const auto allows = [&](const char* authority) {
    return list.Check(Must(ParseAuthority(authority, 0))).ok();
  };
  for (const char* yes :
       {"pypi.org:443", "PyPI.org.:80", "registry.npmjs.org:443", "a.b.example.test:443",
        "git.test:22", "[fd00:0::1]:80", "127.0.0.1:8080"}) {
    EXPECT_TRUE(allows(yes)) << yes;
  }
  for (const char* no :
       {"pypi.org:22", "a.pypi.org:443", "pypi.org.test:443", "example.test:443",
        "anexample.test:443", "git.test:443", "127.0.0.1:8081", "127.0.0.2:8080"}) {
    EXPECT_FALSE(allows(no)) << no;
  }
  EXPECT_THAT(list.LoopbackPorts(), testing::ElementsAre(8080));
  EXPECT_FALSE(AllowList().Check(Must(ParseAuthority("pypi.org", 443))).ok());
}

TEST(AllowList, OnlyANameListedInFullMayLeadToAPrivateAddress) {
  const AllowList list = Must(ListOf({"mirror.test", "*.pages.test"}));
  const auto leads = [&](const char* name, const char* address) {
    return list.guard()
        .Check(Must(ParseAuthority(name, 443)), Address::Parse(address).value_or(Address()))
        .ok();
  };
  EXPECT_TRUE(leads("mirror.test", "10.0.0.1"));
  EXPECT_FALSE(leads("mirror.test", "fe80::1"));
  EXPECT_FALSE(leads("anyone.pages.test", "10.0.0.1"));
}

TEST(AllowList, RefusesEntriesThatMeanSomethingElse) {
  for (const char* entry :
       {"", "*", "package", "on", "https://a.test", "a.test/path", "a.test:0", "a.test:65536",
        "*.10.0.0.1", "10.0.0.0/8", "127.0.0.1", "localhost:80", "127.0.0.1:3128"}) {
    EXPECT_THAT(ListOf({entry}), FailsWith(absl::StatusCode::kInvalidArgument, entry));
  }
}

TEST(ProxyRequest, APlainRequestGoesOnlyToTheHostInItsUrl) {
  const ProxyRequest request = Must(ProxyRequest::Parse(
      "POST http://a.test:81?q HTTP/1.1\r\nhOST: b.test\r\nProxy-Authorization: x\r\nConnection: "
      "keep-alive\r\nAccept: */*"));
  EXPECT_EQ(request.destination.host, "a.test");
  EXPECT_EQ(request.destination.port, 81);
  EXPECT_EQ(request.to_server,
            "POST /?q HTTP/1.1\r\nHost: a.test:81\r\nConnection: close\r\nAccept: */*\r\n\r\n");
  for (const char* head : {"", "GET / HTTP/1.1", "GET http://a.test@b.test/ HTTP/1.1",
                           "CONNECT a.test HTTP/1.1", "FORWARD a.test:80 HTTP/1.1"}) {
    EXPECT_FALSE(ProxyRequest::Parse(head).ok()) << head;
  }
}

TEST(ProxyRequest, WhateverIsAcceptedNamesAPlainHost) {
  const std::vector<std::string> pieces =
      absl::StrSplit("a.test|:80|:|@|/|[|]|::1|\r\n|\n| |%|#|?|\xff", '|');
  std::mt19937 random(3);
  int accepted = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string head = std::array{"CONNECT ", "GET http://", "FORWARD "}.at(random() % 3);
    for (auto count = random() % 5; count > 0; --count) head += pieces[random() % pieces.size()];
    const absl::StatusOr<ProxyRequest> request = ProxyRequest::Parse(head + " HTTP/1.1");
    if (!request.ok()) continue;
    ++accepted;
    ASSERT_EQ(request->destination.host.find_first_not_of("atest.:0189"), std::string::npos)
        << head;
    ASSERT_NE(request->destination.port, 0) << head;
  }
  EXPECT_GT(accepted, 100);
}

TEST(Splice, CarriesEveryByteAndEachEndOfStream) {
  int near[2], far[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, near), 0);
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, far), 0);
  const UniqueFd client(near[0]), server(far[0]);
  guest::Splice splice(UniqueFd{near[1]}, UniqueFd{far[1]}, "first", "");
  std::mt19937 random(5);
  std::string sent(1 << 20, '\0'), received;
  for (char& byte : sent) byte = static_cast<char>(random());

  std::string_view rest = sent;
  for (ssize_t count = -1; count != 0;) {
    rest.remove_prefix(
        std::max<ssize_t>(send(client.get(), rest.data(),
                               std::min<size_t>(rest.size(), random() % 99'000), MSG_NOSIGNAL),
                          0));
    if (rest.empty()) shutdown(client.get(), SHUT_WR);
    splice.Pump();
    std::string piece(1 + random() % 9'000, '\0');
    count = read(server.get(), piece.data(), piece.size());
    received.append(piece, 0, std::max<ssize_t>(count, 0));
  }
  EXPECT_TRUE(received == "first" + sent);
  EXPECT_FALSE(splice.finished());
  ASSERT_EQ(write(server.get(), "answer", 6), 6);
  shutdown(server.get(), SHUT_WR);
  EXPECT_EQ(splice.Pump(), "answer");
  splice.Pump();
  EXPECT_TRUE(splice.finished());
}

}  // namespace
}  // namespace tollbox::executor::egress
