#include <absl/strings/str_cat.h>

#include <random>

#include "common/testing/support.h"
#include "gateway/overload/admission.h"

namespace tollbox::gateway {
namespace {

TEST(Address, OnlyTrustedProxiesAreBelievedAndOnlyFromTheRight) {
  const std::vector proxies = {*AddressRange::Parse("10.0.0.0/8"),
                               *AddressRange::Parse("fd00::/8")};
  const auto client = [&](std::string_view peer, std::initializer_list<const char*> lines) {
    Headers headers;
    for (const char* line : lines) headers.emplace_back("x-forwarded-for", line);
    return FindClient(peer, headers, proxies);
  };
  EXPECT_EQ(client("192.0.2.1", {"192.0.2.9"}), "192.0.2.1");
  EXPECT_EQ(client("10.0.0.1", {}), "10.0.0.1");
  EXPECT_EQ(client("10.0.0.1", {"10.9.9.9, 192.0.2.9,10.0.0.2"}), "192.0.2.9");
  EXPECT_EQ(client("::ffff:10.0.0.1", {"192.0.2.8", "192.0.2.9:4000"}), "192.0.2.9");
  EXPECT_EQ(client("fd00::1", {"[2001:DB8::0:1]:4000"}), "2001:db8::1");
  EXPECT_EQ(client("10.0.0.1", {"192.0.2.9, unknown"}), "10.0.0.1");
  EXPECT_EQ(client("::ffff:192.0.2.1", {}), "192.0.2.1");
  EXPECT_EQ(client("local", {"192.0.2.9"}), "local");
}

TEST(Address, RangesAndClientNetworks) {
  for (const char* bad : {"", "10.0.0.0/33", "10.0.0.0/", "::/129", "proxy", "10.0.0/8", "::/-1"}) {
    EXPECT_FALSE(AddressRange::Parse(bad)) << bad;
  }
  EXPECT_TRUE(AddressRange::Parse("::/0")->Contains("2001:db8::1"));
  EXPECT_FALSE(AddressRange::Parse("0.0.0.0/0")->Contains("2001:db8::1"));
  EXPECT_TRUE(AddressRange::Parse("192.0.2.5/30")->Contains("192.0.2.7"));
  EXPECT_FALSE(AddressRange::Parse("192.0.2.5/30")->Contains("192.0.2.8"));
  EXPECT_EQ(ClientNetworkOf("2001:db8:0:1:2::3"), "2001:db8:0:1::");
  EXPECT_EQ(ClientNetworkOf("::ffff:192.0.2.1"), "192.0.2.1");
}

TEST(RateLimiter, NoMixOfNamesOutspendsItsAllowances) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  constexpr int kNames = 3;
  RateLimiter rate(10, absl::Minutes(1), kNames);
  absl::Time now = absl::UnixEpoch();
  int spent = 0;
  for (; now < absl::UnixEpoch() + absl::Minutes(10); now += absl::Milliseconds(random() % 20)) {
    const std::string name = absl::StrCat(random() % 5);
    if (rate.Wait(name, now) > absl::ZeroDuration()) continue;
    rate.Spend(name, 1, now);
    ++spent;
  }
  EXPECT_THAT(spent,
              testing::AllOf(testing::Gt(100 * (kNames + 1)), testing::Le(110 * (kNames + 1))));
}

class AdmissionTest : public testing::Test {
 protected:
  Answer<std::shared_ptr<Ticket>> Enter(int client, std::string key = "", std::string path = "/") {
    Origin origin{.headers = {{"x-api-key", std::move(key)}},
                  .address = absl::StrCat("192.0.2.", client),
                  .path = std::move(path)};
    return admission_.Admit(origin, 0).transform([&] { return origin.ticket; });
  }
  template <typename T>
  static int StatusOf(const Answer<T>& answer) {
    return answer ? 200 : answer.error().status();
  }
  // As the pipeline does with a payment that turns out to be worthless.
  int Fail(int client) {
    const std::shared_ptr<Ticket> ticket = *Enter(client);
    const Answer<> allowed = ticket->MayTryPayment();
    if (allowed) ticket->NoteFailedPayment();
    return StatusOf(allowed);
  }

  absl::Time now_ = absl::UnixEpoch();
  telemetry::Registry metrics_;
  AdmissionController admission_{{.max_calls = 8,
                                  .max_memory_bytes = 3200,
                                  .free_requests_per_minute = 10,
                                  .failed_payments_per_minute = 2,
                                  .free_jobs_per_hour = 4},
                                 metrics_,
                                 [this] { return now_; }};
};

TEST_F(AdmissionTest, OnlyUnpaidRequestsOfStrangersCount) {
  job::v1::Caller caller;
  caller.set_key_id("issued");
  for (int i = 0; i < 30; ++i) (*Enter(1))->NotePaid();
  for (int i = 0; i < 30; ++i) (*Enter(1, "key"))->NoteCaller(caller);
  caller.set_account_id("bought");
  for (int i = 0; i < 10; ++i) (*Enter(1, "credit"))->NoteCaller(caller);

  EXPECT_EQ(Enter(1, "credit").error().retry_after().seconds(), 6);
  EXPECT_EQ(StatusOf(Enter(1, "guess")), 429);
  EXPECT_EQ(StatusOf(Enter(1, "", "/healthz")), 200);
  EXPECT_EQ(StatusOf(Enter(2)), 200);
  (*Enter(1, "key"))->NoteCaller({});
  EXPECT_EQ(StatusOf(Enter(1, "key")), 429) << "it was revoked";
  now_ += absl::Seconds(6);
  EXPECT_EQ(StatusOf(Enter(1)), 200);
}

TEST_F(AdmissionTest, NoClientTakesAllTheCalls) {
  std::vector<std::shared_ptr<Ticket>> open;
  for (int client = 1; client <= 4; ++client) {
    for (int i = 0; i < 2; ++i) ASSERT_TRUE(open.emplace_back(*Enter(client))->Begin(0));
    EXPECT_EQ(StatusOf(Enter(client)), 503);
  }
  EXPECT_EQ(StatusOf(Enter(5)), 503);
  EXPECT_EQ(StatusOf(Enter(5, "", "/readyz")), 200);
  open.pop_back();
  EXPECT_EQ(StatusOf(Enter(5)), 200);
  admission_.Drain();
  EXPECT_EQ(StatusOf(Enter(5, "", "/readyz")), 503);
}

TEST_F(AdmissionTest, MemoryIsSharedAndAHugeRequestRunsAlone) {
  std::shared_ptr<Ticket> first = *Enter(1);
  ASSERT_TRUE(first->Receive(700));
  EXPECT_EQ(StatusOf((*Enter(1))->Receive(200)), 503);
  EXPECT_EQ(StatusOf((*Enter(2))->Receive(2500)), 200);
  EXPECT_EQ(StatusOf((*Enter(2))->Begin(2501)), 503);
  first = *Enter(1);
  ASSERT_TRUE(first->Begin(9000));
  EXPECT_EQ(StatusOf(Enter(2)), 503);
  EXPECT_GT(ParsedSize("[0,0,0,0]"), 10 * ParsedSize(R"("\",0,0,")"));
}

TEST_F(AdmissionTest, FailedPaymentsAreBoundedForEachAndForAll) {
  (*Enter(99))->NotePaid();
  EXPECT_THAT((std::array{Fail(1), Fail(1), Fail(1)}), testing::ElementsAre(200, 200, 429));
  int failures = 2;
  for (int client = 2; client < 50; ++client) {
    for (int i = 0; i < 2; ++i) failures += Fail(client) == 200;
  }
  EXPECT_EQ(failures, 20);
  EXPECT_EQ(Fail(50), 503);
  EXPECT_EQ(Fail(99), 200);
}

TEST_F(AdmissionTest, EachFreshPaymentForAReplayCountsOnceAndAPaidCallMakesUpForOne) {
  const std::shared_ptr<Ticket> ticket = *Enter(1);
  for (int i = 0; i < 16; ++i) ticket->NoteReplay({{"payment", "first"}});
  EXPECT_EQ(StatusOf(ticket->MayTryPayment()), 200);
  ticket->NoteReplay({{"payment", "second"}});
  EXPECT_EQ(StatusOf(ticket->MayTryPayment()), 429);
  for (int i = 0; i < 5; ++i) ticket->NotePaid();
  EXPECT_THAT((std::array{Fail(1), Fail(1), Fail(1)}), testing::ElementsAre(200, 200, 429));
}

TEST_F(AdmissionTest, FreeJobsCountBySizeForEachAndForAll) {
  for (int client = 1; client <= 5; ++client) {
    ASSERT_TRUE((*Enter(client))->TakeFreeJob(32 << 10));
    (*Enter(client))->NoteFreeResult(16 << 10);
    EXPECT_EQ(StatusOf((*Enter(client))->MayRunFreeJob()), 429);
  }
  EXPECT_EQ(StatusOf((*Enter(6))->MayRunFreeJob()), 503);
  now_ += absl::Minutes(15);
  EXPECT_TRUE((*Enter(1))->MayRunFreeJob());
}

TEST_F(AdmissionTest, LogLinesAboutStrangersRunOut) {
  int lines = 0;
  for (int i = 0; i < 7000; ++i) lines += (*Enter(1, "", "/healthz"))->MayLog();
  EXPECT_EQ(lines, 6000);
  const std::shared_ptr<Ticket> paid = *Enter(1);
  paid->NotePaid();
  EXPECT_TRUE(paid->MayLog());
}

}  // namespace
}  // namespace tollbox::gateway
