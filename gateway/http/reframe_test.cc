#include "gateway/http/reframe.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <random>

#include "common/testing/support.h"
#include "gateway/http/parser.h"

namespace tollbox::gateway::http {
namespace {

// What the client gets, with "!" where the response is refused. `next_size` cuts it into pieces.
std::string Reframed(
    std::string_view bytes, ResponseReframer::Options options = {},
    const std::function<size_t()>& next_size = [] { return SIZE_MAX; }) {
  ResponseReframer reframer(options);
  std::string sent;
  while (!reframer.done()) {
    const std::string_view piece = bytes.substr(0, next_size());
    bytes.remove_prefix(piece.size());
    const Answer<std::string> more = reframer.Take(piece, /*may_continue=*/true);
    if (!more) return sent + "!";
    sent += *more;
  }
  return sent;
}

TEST(Reframe, DropsWhatIsForOneHopAndWhatFollowsTheBody) {
  EXPECT_EQ(Reframed("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 201 Made\r\nConnection: X-Hop\r\n"
                     "X-Hop: 1\r\nKeep-Alive: 1\r\nX-Accel-Redirect: /a\r\nSet-Cookie: a\r\n"
                     "Set-Cookie: b\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 200 OK\r\n\r\n"),
            "HTTP/1.1 201 Made\r\nset-cookie: a\r\nset-cookie: b\r\nContent-Length: 2\r\n"
            "Connection: keep-alive\r\n\r\nok");
}

TEST(Reframe, ABodyThatEndsWithItsConnectionGetsChunksIfTheClientTakesThem) {
  constexpr std::string_view kResponse = "HTTP/1.0 200 OK\r\n\r\nabc";
  EXPECT_THAT(Reframed(kResponse),
              testing::EndsWith("chunked\r\nConnection: keep-alive\r\n\r\n3\r\nabc\r\n0\r\n\r\n"));
  EXPECT_EQ(Reframed(kResponse, {.takes_chunks = false}),
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nabc");
}

TEST(Reframe, SomeResponsesHaveNoBodyWhateverTheySay) {
  const std::string sized = "Content-Length: 3\r\n\r\nabc";
  const std::string kept = "Connection: keep-alive\r\n\r\n";
  EXPECT_EQ(Reframed("HTTP/1.1 200 OK\r\n" + sized, {.head_only = true}),
            "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n" + kept);
  EXPECT_EQ(Reframed("HTTP/1.1 304 Same\r\n" + sized),
            "HTTP/1.1 304 Same\r\nContent-Length: 3\r\n" + kept);
  EXPECT_EQ(Reframed("HTTP/1.1 204 None\r\n" + sized), "HTTP/1.1 204 None\r\n" + kept);
}

TEST(Reframe, OnlyAWebSocketThatWasAskedForBecomesATunnel) {
  constexpr std::string_view kResponse = "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\nframe";
  EXPECT_EQ(Reframed(kResponse), "!");
  EXPECT_EQ(Reframed(kResponse, {.websocket = true}),
            "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nframe");
}

TEST(Reframe, RefusesWhatIsNotOneClearResponse) {
  const std::string start = "HTTP/1.1 200 OK\r\n";
  for (const std::string& response :
       {std::string(), std::string("SSH-2.0\r\n\r\n"), std::string("HTTP/1.1 999 What\r\n\r\n"),
        start, start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        start + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        start + "A: b\rc\r\n\r\n", start + "A: " + std::string(40'000, 'a') + "\r\n\r\n",
        start + "Transfer-Encoding: chunked\r\n\r\n1;" + std::string(70'000, 'a'),
        start + "Transfer-Encoding: chunked\r\n\r\n0\r\n" +
            absl::StrJoin(std::vector<std::string>(20'000, "A: b"), "\r\n") + "\r\n\r\n"}) {
    EXPECT_EQ(Reframed(response), "!") << response.substr(0, 80);
  }
  EXPECT_THAT(Reframed(start + "Content-Length: 900000000000000\r\n\r\nshort"),
              testing::EndsWith("\r\n\r\nshort!"));
}

// However a response is cut up or damaged, the client gets one message, or less than one.
TEST(Reframe, TheClientNeverSeesMoreThanOneResponse) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string body, chunks;
    for (size_t count = random() % 4; count > 0; --count) {
      const std::string piece =
          std::string("0\r\n\r\nHTTP/1.1 200 OK\r\n\r\n").substr(random() % 20);
      body += piece;
      chunks += AsChunk(piece, false);
    }
    const std::array<std::string, 3> framings = {
        absl::StrCat("Content-Length: ", body.size(), "\r\n\r\n", body, "more"),
        absl::StrCat("Transfer-Encoding: chunked\r\n\r\n", chunks, "0\r\n\r\nmore"), "\r\n" + body};
    std::string response = "HTTP/1.1 200 OK\r\nA: b\r\n" + framings[random() % 3];
    const bool damaged = random() % 2 == 0;
    if (damaged) response[random() % response.size()] = "\r\n :0f\x7f"[random() % 7];
    SCOPED_TRACE(response);

    std::string sent = Reframed(response, {}, [&] { return 1 + random() % 40; });
    const bool refused = sent.ends_with('!');
    if (refused) sent.pop_back();
    MessageParser<false> client;
    client.eager(true);
    ASSERT_FALSE(client.Take(sent));
    ASSERT_EQ(client.is_done(), !refused);
    ASSERT_TRUE(refused || sent.empty()) << sent;
    ASSERT_TRUE(damaged || (!refused && client.get().body() == body));
  }
}

}  // namespace
}  // namespace tollbox::gateway::http
