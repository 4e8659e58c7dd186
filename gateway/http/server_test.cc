#include "gateway/http/server.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include "common/files/unique_fd.h"
#include "common/testing/support.h"

namespace tollbox::gateway::http {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class HttpServerTest : public testing::Test {
 protected:
  void SetUp() override {
    router_.Add({"POST", "/echo", 8, Echo});
    router_.Add({"GET", "/count/{to}", 0, Count});
    router_.Add({"GET", "/wait", 0, std::bind_front(&HttpServerTest::WaitForHangUp, this)});
    router_.Add({"GET", "/quiet", 0, std::bind_front(&HttpServerTest::StreamNothing, this)});
    router_.Add({"PUT", "/measure", 1 << 20, Measure, /*streams_body=*/true});
    router_.Add({"GET", "/sized/{to}", 0, CountInThreeBytes});
    server_ = test::Must(Server::Start("127.0.0.1:0", nullptr, router_, admission_, metrics_));
  }

  static Task<Answer<Response>> Echo(Request request) {
    Response response = TextResponse(request.body);
    response.headers.emplace_back("X-Echo", request.body);
    co_return response;
  }

  static Task<std::optional<std::string>> Next(std::shared_ptr<int> sent, int last) {
    co_await Sleep(absl::Milliseconds(1));
    co_return *sent < last ? std::optional(std::to_string(++*sent)) : std::nullopt;
  }

  static Task<Answer<Response>> Count(Request request) {
    co_return Response{.next_piece = std::bind_front(Next, std::make_shared<int>(0),
                                                     std::stoi(request.parameter))};
  }

  static Task<Answer<Response>> CountInThreeBytes(Request request) {
    Answer<Response> response = co_await Count(std::move(request));
    response->streamed_bytes = 3;
    co_return response;
  }

  static Task<Answer<Response>> Measure(Request request) {
    size_t bytes = request.body.size();
    for (Answer<std::string> piece = "?"; request.rest_of_body && !piece->empty();) {
      co_await Sleep(absl::Milliseconds(1));
      piece = co_await request.rest_of_body();
      CO_RETURN_IF_REFUSED(piece);
      EXPECT_LT(piece->size(), 300'000);
      bytes += piece->size();
    }
    co_return TextResponse(absl::StrCat(bytes, " of ", request.body_bytes));
  }

  Task<Answer<Response>> WaitForHangUp(Request request) {
    began_.Set();
    co_await request.origin.hung_up.Wait();
    saw_hang_up_.Set();
    co_return Response{.on_delivered = [this] { delivered_ = true; }};
  }

  Task<std::optional<std::string>> EndAtHangUp(Request request) {
    static_cast<void>(co_await WaitForHangUp(std::move(request)));
    co_return std::nullopt;
  }

  Task<Answer<Response>> StreamNothing(Request request) {
    co_return Response{.next_piece = std::bind_front(&HttpServerTest::EndAtHangUp, this, request)};
  }

  UniqueFd Send(std::string_view bytes) const {
    UniqueFd client(socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(server_->port()),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              0);
    EXPECT_EQ(send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
    return client;
  }

  std::string Exchange(std::string_view bytes) const {
    const UniqueFd client = Send(bytes);
    shutdown(client.get(), SHUT_WR);
    std::string received;
    char buffer[4096];
    for (ssize_t got = 0; (got = read(client.get(), buffer, sizeof buffer)) > 0;) {
      received.append(buffer, got);
    }
    return received;
  }

  Latch began_;
  Latch saw_hang_up_;
  std::atomic<bool> delivered_ = false;
  Router router_;
  telemetry::Registry metrics_;
  AdmissionController admission_{{}, metrics_};
  std::unique_ptr<Server> server_;
};

TEST_F(HttpServerTest, StreamsPieceByPiece) {
  EXPECT_THAT(Exchange("GET //count/2/?x=1 HTTP/1.1\r\n\r\n"),
              EndsWith("Transfer-Encoding: chunked\r\n\r\n1\r\n1\r\n1\r\n2\r\n0\r\n\r\n"));
  EXPECT_THAT(Exchange("HEAD /count/2 HTTP/1.1\r\n\r\n"), EndsWith("chunked\r\n\r\n"));
}

TEST_F(HttpServerTest, AStreamThatFallsShortOfItsSizeEndsTheConnection) {
  const std::string next = "GET /count/0 HTTP/1.1\r\n\r\n";
  EXPECT_THAT(Exchange("GET /sized/3 HTTP/1.1\r\n\r\n" + next),
              HasSubstr("Content-Length: 3\r\n\r\n123HTTP/1.1 200"));
  EXPECT_THAT(Exchange("GET /sized/2 HTTP/1.1\r\n\r\n" + next), EndsWith("\r\n\r\n12"));
}

TEST_F(HttpServerTest, AHandlerReadsALargeBodyInPiecesWithinItsLimit) {
  const auto chunks = [](int count) {
    std::string request = "PUT /measure HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (int i = 0; i < count; ++i) request += "10000\r\n" + std::string(1 << 16, 'a') + "\r\n";
    return request + "0\r\n\r\n";
  };
  const std::string head = "PUT /measure HTTP/1.1\r\nContent-Length: 900000\r\n\r\n";
  EXPECT_THAT(Exchange(head + std::string(900'000, 'a')), EndsWith("900000 of 900000"));
  EXPECT_THAT(Exchange(head + std::string(600'000, 'a')), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(Exchange(chunks(1)), EndsWith("65536 of 65536"));
  EXPECT_THAT(Exchange(chunks(10)), EndsWith("655360 of 1048576"));
  EXPECT_THAT(Exchange(chunks(17)), StartsWith("HTTP/1.1 413"));
}

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrder) {
  EXPECT_THAT(
      Exchange("POST /echo HTTP/1.1\r\nContent-Length: 3\r\n\r\none"
               "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ntwo\r\n0\r\n\r\n"),
      AllOf(HasSubstr("\r\n\r\noneHTTP/1.1 200"), EndsWith("\r\n\r\ntwo")));
}

TEST_F(HttpServerTest, HoldsEachRouteToItsOwnBodyLimit) {
  EXPECT_THAT(Exchange("POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 413"), HasSubstr("at most 8 bytes")));
  EXPECT_THAT(
      Exchange(
          "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n123456789\r\n0\r\n\r\n"),
      StartsWith("HTTP/1.1 413"));
}

TEST_F(HttpServerTest, RefusesWithAProblemAndARequestId) {
  const auto problem = [](std::string_view status) {
    return AllOf(StartsWith(absl::StrCat("HTTP/1.1 ", status)), HasSubstr("X-Request-Id: "),
                 HasSubstr("application/problem+json"));
  };
  EXPECT_THAT(Exchange("\x16\x03\x01 hello\r\n\r\n"), problem("400"));
  EXPECT_THAT(Exchange("GET /\xff HTTP/1.1\r\n\r\n"), problem("404"));
  EXPECT_THAT(Exchange("GET /echo HTTP/1.1\r\n\r\n"),
              AllOf(problem("405"), HasSubstr("Allow: POST")));
  EXPECT_THAT(Exchange("GET / HTTP/1.1\r\nA: " + std::string(40'000, 'a') + "\r\n\r\n"),
              problem("431"));
}

TEST_F(HttpServerTest, TextCannotForgeAHeader) {
  EXPECT_THAT(Exchange("POST /echo HTTP/1.1\r\nContent-Length: 6\r\n\r\n\r\nA: b"),
              AllOf(StartsWith("HTTP/1.1 200"), Not(HasSubstr("X-Echo"))));
}

TEST_F(HttpServerTest, NoticesAHangUpWhileAStreamIsQuiet) {
  {
    const UniqueFd client = Send("GET /quiet HTTP/1.1\r\n\r\n");
    ASSERT_TRUE(SyncWait(began_.WaitFor(absl::Seconds(30))));
  }
  EXPECT_TRUE(SyncWait(saw_hang_up_.WaitFor(absl::Seconds(30))));
}

TEST_F(HttpServerTest, AReplyToAClientThatLeftIsNotDelivered) {
  {
    const UniqueFd client = Send("GET /wait HTTP/1.1\r\n\r\n");
    ASSERT_TRUE(SyncWait(began_.WaitFor(absl::Seconds(30))));
    // Stray bytes must not hide the hang-up that follows them.
    ASSERT_EQ(write(client.get(), "\r\n", 2), 2);
  }
  EXPECT_TRUE(SyncWait(saw_hang_up_.WaitFor(absl::Seconds(30))));
  const UniqueFd idle = Send("");
  EXPECT_TRUE(server_->Stop(absl::Seconds(30)));
  EXPECT_FALSE(delivered_);
}

}  // namespace
}  // namespace tollbox::gateway::http
