#include "operations/tools/web_url.h"

#include <random>

#include "common/testing/support.h"

namespace tollbox::operations {
namespace {

using test::Must;
using Cases = std::initializer_list<std::pair<std::string, std::string>>;

TEST(WebUrl, TakesUrlsAsPeopleWriteThem) {
  for (const auto& [written, plain] : Cases{
           {" HTTPS://Example.COM/a b/é?q[]=100%&x=%41#top\n",
            "https://example.com/a%20b/%C3%A9?q%5B%5D=100%25&x=%41"},
           {"http://bücher.example:8080", "http://xn--bcher-kva.example:8080/"},
           {"https://a.example.:0443?q", "https://a.example/?q"},
           {"http://a.example/pub/%2e%2E/./%61dmin//%40%2F/x/..",
            "http://a.example/admin//%40%2F/"},
           {"http://a.example/../..", "http://a.example/"},
           {"http://[::1]:81/[", "http://[::1]:81/%5B"},
           // The guard must see the host that a resolver would.
           {"http://%31%32%37。０。０。１/", "http://127.0.0.1/"},
       }) {
    EXPECT_EQ(Must(WebUrl::Parse(written)).text, plain);
  }
}

TEST(WebUrl, RefusesWhatReadersDisagreeOn) {
  for (const auto& [written, reason] : Cases{
           {"example.com", "start with http"},
           {"file:///a", "start with http"},
           {"http:/a.example", "start with http"},
           {"http://me:s3@a.example", "no user name"},
           {"http://a.example\\@b.example", "no user name"},
           {"http://a.example%2Fb", "valid host"},
           {"http://a.example%00", "valid host"},
           {"http:///a", "valid host"},
           {"http://a.example:65536", "port"},
           {"http://a.example/\r\nHost: b", "control character"},
       }) {
    EXPECT_THAT(WebUrl::Parse(written), test::FailsWith(absl::StatusCode::kInvalidArgument, reason))
        << written;
  }
}

TEST(WebUrl, FollowsARedirect) {
  const WebUrl base = Must(WebUrl::Parse("https://a.example/b/c?d"));
  EXPECT_EQ(Must(base.Follow("../e f")).text, "https://a.example/e%20f");
  EXPECT_TRUE(Must(base.Follow("//A.example:443")).SameOrigin(base));
  EXPECT_FALSE(Must(base.Follow("http://a.example:443")).SameOrigin(base));
  EXPECT_FALSE(base.Follow("ftp://a.example").ok());
}

TEST(WebUrl, ItsPlainFormReadsBackTheSame) {
  constexpr std::string_view kPieces[] = {"a", "1",  ".",  "/",   "//",    ":",   "@",
                                          "?", "#",  "%",  "%2f", "[",     "]",   "é",
                                          " ", "\\", "。", "::1", "[::1]", "\xff"};
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string written = "http://";
    for (size_t left = random() % 7; left > 0; --left) written += kPieces[random() % 20];
    const absl::StatusOr<WebUrl> url = WebUrl::Parse(written);
    if (!url.ok()) continue;
    const WebUrl again = Must(WebUrl::Parse(url->text));
    ASSERT_TRUE(again.text == url->text && again.SameOrigin(*url)) << written;
    ASSERT_TRUE(std::ranges::all_of(url->text, absl::ascii_isgraph)) << written;
  }
}

}  // namespace
}  // namespace tollbox::operations
