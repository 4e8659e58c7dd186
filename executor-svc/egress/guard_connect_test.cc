#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/testing/support.h"
#include "executor-svc/egress/fetch.h"

// Every address here is that of a listener which the test itself has made.
namespace tollbox::executor::egress {
namespace {

using absl::StatusCode;
using test::FailsWith;
using test::Must;

// Takes connections, and never says a word.
struct Listener {
  // Port zero is any free one.
  explicit Listener(std::string_view host, uint16_t wanted_port = 0)
      : address(Address::Parse(host).value()) {
    sockaddr_in local{.sin_family = AF_INET, .sin_port = htons(wanted_port)};
    local.sin_addr.s_addr = htonl(static_cast<uint32_t>(address.bits));
    socklen_t size = sizeof(local);
    auto* any = reinterpret_cast<sockaddr*>(&local);
    ABSL_CHECK(bind(fd.get(), any, size) == 0 && getsockname(fd.get(), any, &size) == 0);
    ABSL_CHECK(listen(fd.get(), 8) == 0);
    port = ntohs(local.sin_port);
  }

  bool WasCalled(int wait_ms = 0) const {
    pollfd watched{fd.get(), POLLIN, 0};
    return poll(&watched, 1, wait_ms) == 1;
  }

  Address address;
  UniqueFd fd{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  uint16_t port = 0;
};

class Connecting : public testing::Test {
 protected:
  static constexpr int kLongWaitMs = 60'000;

  // Stands in for DNS.
  Resolver Answering(const std::vector<Address>& addresses) {
    return [this, addresses](const std::string&, const Patience&) {
      ++lookups_;
      return addresses;
    };
  }

  absl::StatusOr<Fetched> FetchFromAllowed(const Patience& patience) {
    const auto url = operations::WebUrl::Parse(absl::StrCat("http://site.test:", allowed_.port));
    return Fetch({.guard = guard_, .resolve = Answering({allowed_.address})}, Must(url), {},
                 patience);
  }

  const Listener allowed_{"127.0.0.2"};
  const Listener forbidden_{"127.0.0.3", allowed_.port};
  const Guard guard_ = Must(Guard::Allowing({{"127.0.0.2"}}));
  const Destination site_ = Must(Destination::Parse("site.test", allowed_.port));
  const Patience patience_{.deadline = absl::Now() + absl::Minutes(1)};
  int lookups_ = 0;
};

TEST_F(Connecting, ANameThatLeadsToAPrivateAddressIsNeverDialled) {
  EXPECT_THAT(Connect(Guard(), site_, patience_, Answering({forbidden_.address})),
              FailsWith(StatusCode::kPermissionDenied, "not a public host"));
  EXPECT_FALSE(forbidden_.WasCalled());
}

TEST_F(Connecting, OnlyAnAddressThatPassedIsDialled) {
  EXPECT_OK(Connect(guard_, site_, patience_, Answering({forbidden_.address, allowed_.address})));
  EXPECT_TRUE(allowed_.WasCalled(kLongWaitMs));
  EXPECT_FALSE(forbidden_.WasCalled());
}

TEST_F(Connecting, TheNextAddressIsTriedWhenOneRefuses) {
  shutdown(forbidden_.fd.get(), SHUT_RDWR);
  const Guard both = Must(Guard::Allowing({{"127.0.0.2/31"}}));
  EXPECT_THAT(Connect(both, site_, patience_, Answering({forbidden_.address})),
              FailsWith(StatusCode::kUnavailable, "accepted no connection"));
  EXPECT_OK(Connect(both, site_, patience_, Answering({forbidden_.address, allowed_.address})));
}

TEST_F(Connecting, AFetchLooksANameUpOnceAndCanBeCancelled) {
  std::stop_source stop;
  const std::jthread canceller([&] {
    EXPECT_TRUE(allowed_.WasCalled(kLongWaitMs));
    stop.request_stop();
  });
  EXPECT_THAT(FetchFromAllowed({patience_.deadline, stop.get_token()}),
              FailsWith(StatusCode::kCancelled, ""));
  EXPECT_EQ(lookups_, 1);
}

TEST_F(Connecting, AFetchGivesUpOnASilentServer) {
  EXPECT_THAT(FetchFromAllowed({.deadline = absl::Now() + absl::Milliseconds(200)}),
              FailsWith(StatusCode::kDeadlineExceeded, "did not answer in time"));
}

}  // namespace
}  // namespace tollbox::executor::egress
