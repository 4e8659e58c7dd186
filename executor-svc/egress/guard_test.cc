#include "executor-svc/egress/guard.h"

#include <random>

#include "common/testing/support.h"

// Decisions only: nothing in this file resolves a name or opens a socket.
namespace tollbox::executor::egress {
namespace {

using test::FailsWith;
using test::Must;

Guard Allowing(const std::vector<std::string>& entries) { return Must(Guard::Allowing(entries)); }

bool Passes(const Guard& guard, std::string_view host, uint16_t port = 80) {
  return guard.Check(Must(Destination::Parse(host, port))).ok();
}

bool PassesAt(const Guard& guard, std::string_view name, std::string_view address) {
  return guard.Check(Must(Destination::Parse(name, 80)), Address::Parse(address).value()).ok();
}

std::vector<std::string_view> Words(std::string_view text) { return absl::StrSplit(text, ' '); }

TEST(Guard, AllowsPublicHosts) {
  for (const auto host : Words("example.com EXAMPLE.com. a_b.example.org 1e100.net 9.255.255.255 "
                               "11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 "
                               "223.255.255.255 [2606:4700::1] ::ffff:11.0.0.1 64:ff9b::b00:1")) {
    EXPECT_TRUE(Passes(Guard(), host)) << host;
  }
}

TEST(Guard, RefusesAllOthers) {
  for (const auto host :
       Words("0.0.0.0 10.0.0.0 10.255.255.255 100.64.0.0 127.0.0.1 127.0.0.1. 169.254.169.254 "
             "168.63.129.16 172.16.0.0 172.31.255.255 192.0.0.192 192.168.1.1 198.19.0.1 "
             "203.0.113.1 224.0.0.1 255.255.255.255 [::] [::1] fe80::1 fec0::1 fd00::1 ff02::1 "
             "2001:db8::1 100::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1 ::ffff:0:a00:1 "
             "64:ff9b::a00:1 64:ff9b:1::b00:1 2002:7f00:1:: 2001:0:b00:1::f5ff:fffe "
             "2606:4700::5efe:a00:1 2606:4700::200:5efe:a00:1 localhost LocalHost. a.localhost "
             "printer.local db.internal intranet")) {
    EXPECT_THAT(Guard().Check(Must(Destination::Parse(host, 80))),
                FailsWith(absl::StatusCode::kPermissionDenied, "not a public host"))
        << host;
  }
}

TEST(Destination, RefusesWhatResolversReadInDifferentWays) {
  for (const auto host : Words("2130706433 0x7f000001 0X7F.1 017700000001 0177.0.0.1 127.1 0 0x "
                               "127.0.0.01 1.2.3.4.5 256.0.0.1 a.1 [127.0.0.1] fe80::1%lo [::1 "
                               ". a..b a.com.. a@b.com a/b a.com:80 %31.com ①②⑦.0.0.1 ")) {
    EXPECT_THAT(Destination::Parse(host, 80), FailsWith(absl::StatusCode::kInvalidArgument, ""))
        << host;
  }
  EXPECT_FALSE(Destination::Parse(std::string_view("11.0.0.1\0.com", 13), 80).ok());
  EXPECT_FALSE(Destination::Parse("example.com", 0).ok());
}

TEST(Guard, JudgesANameByItsAddress) {
  EXPECT_TRUE(PassesAt(Guard(), "example.com", "11.0.0.1"));
  EXPECT_FALSE(PassesAt(Guard(), "example.com", "10.0.0.1"));
  EXPECT_FALSE(PassesAt(Guard(), "example.com", "::ffff:10.0.0.1"));
}

TEST(Guard, AllowsTheOperatorsRangesAndPorts) {
  const Guard guard = Allowing({"10.1.0.0/16", "127.0.0.1:8080", "[::1]:81", "fd12::/16"});
  EXPECT_TRUE(Passes(guard, "10.1.255.255"));
  EXPECT_FALSE(Passes(guard, "10.2.0.0"));
  EXPECT_TRUE(Passes(guard, "127.0.0.1", 8080));
  EXPECT_FALSE(Passes(guard, "127.0.0.1", 8081));
  EXPECT_TRUE(Passes(guard, "[::1]", 81));
  EXPECT_TRUE(Passes(guard, "fd12::9"));
  EXPECT_TRUE(PassesAt(guard, "wiki", "10.1.0.1"));
  EXPECT_FALSE(Passes(Allowing({"::/0"}), "10.0.0.1"));
}

TEST(Guard, AnAllowedNameReachesPrivateButNotSpecialAddresses) {
  const Guard guard = Allowing({"Wiki.Internal", "*.corp"});
  EXPECT_TRUE(Passes(guard, "wiki.internal"));
  EXPECT_TRUE(PassesAt(guard, "wiki.internal", "10.0.0.1"));
  EXPECT_FALSE(PassesAt(guard, "wiki.internal", "169.254.169.254"));
  EXPECT_FALSE(PassesAt(guard, "mywiki.internal", "10.0.0.1"));
  EXPECT_TRUE(PassesAt(guard, "a.b.corp", "10.0.0.1"));
  EXPECT_FALSE(PassesAt(guard, "a.bcorp", "10.0.0.1"));
}

TEST(Guard, RefusesEntriesThatItCannotRead) {
  for (const auto entry : Words("10.0.0.0/33 10.0.0.0/ 10/8 ::/129 a:0 a:65536 * http://a ")) {
    EXPECT_FALSE(Guard::Allowing({{std::string(entry)}}).ok()) << entry;
  }
}

TEST(Guard, GivesOneVerdictForEverySpellingOfAnAddress) {
  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    const auto bits = static_cast<uint32_t>(random());
    const std::string plain = absl::StrFormat("%d.%d.%d.%d", bits >> 24, (bits >> 16) & 255,
                                              (bits >> 8) & 255, bits & 255);
    const std::string halves = absl::StrFormat("%x:%x", bits >> 16, bits & 0xffff);
    ASSERT_EQ(Must(Destination::Parse("::ffff:" + halves, 80)).host, plain);
    ASSERT_EQ(Passes(Guard(), "64:ff9b::" + halves), Passes(Guard(), plain)) << plain;
    ASSERT_FALSE(Passes(Guard(), "2002:" + halves + "::")) << plain;
    ASSERT_FALSE(Destination::Parse(absl::StrCat(bits), 80).ok()) << plain;
  }
}

}  // namespace
}  // namespace tollbox::executor::egress
