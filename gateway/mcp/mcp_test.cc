#include <absl/strings/str_cat.h>

#include <random>

#include "common/testing/support.h"
#include "gateway/mcp/protocol.h"
#include "gateway/mcp/settings.h"
#include "gateway/mcp/tools/shorten.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using json::Value;

constexpr std::string_view kStatelessCall = R"({"jsonrpc": "2.0", "id": 7, "method": "tools/call",
  "params": {"name": "exec", "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
                                       "io.modelcontextprotocol/clientCapabilities": {}}}})";

Headers StatelessHeaders(std::string name = "exec") {
  return {{"mcp-protocol-version", "2026-07-28"},
          {"mcp-method", "tools/call"},
          {"mcp-name", std::move(name)}};
}

// The error's code, or 0.
int CodeFor(std::string_view body, const Headers& headers = {}) {
  Message message;
  const auto read = ReadMessage(headers, body, message);
  return read ? 0 : read.error().code;
}

TEST(McpProtocol, TellsWhatIsWrongWithAMessage) {
  EXPECT_EQ(CodeFor(R"({"jsonrpc": "2.0", "id": "a", "method": "ping"})"), 0);
  EXPECT_EQ(CodeFor(R"({"jsonrpc": "2.0", "id": 1, "result": {}})"), 0);
  EXPECT_EQ(CodeFor(""), kParseError);
  constexpr std::string_view kBatch = R"([{"jsonrpc": "2.0", "id": 1, "method": "ping"}])";
  EXPECT_EQ(CodeFor(kBatch), 0);
  EXPECT_EQ(CodeFor(kBatch, {{"mcp-protocol-version", "2025-06-18"}}), kInvalidRequest);
  EXPECT_EQ(CodeFor(kBatch, {{"idempotency-key", "shared"}}), kInvalidRequest);
  EXPECT_EQ(CodeFor("[]"), kInvalidRequest);
  EXPECT_EQ(CodeFor(R"({"jsonrpc": "2.0", "id": null, "method": "ping"})"), kInvalidRequest);
  EXPECT_EQ(CodeFor(R"({"id": 1, "method": "ping"})"), kInvalidRequest);
  EXPECT_EQ(CodeFor(R"({"jsonrpc": "2.0", "id": 1, "method": "a", "params": []})"), kInvalidParams);
  EXPECT_EQ(CodeFor(R"({"jsonrpc": "2.0", "id": 1, "method": "ping"})",
                    {{"mcp-protocol-version", "2024-01-01"}}),
            kUnsupportedRevision);
}

TEST(McpProtocol, StatelessHeadersMustRepeatTheBody) {
  EXPECT_EQ(CodeFor(kStatelessCall, StatelessHeaders()), 0);
  EXPECT_EQ(CodeFor(kStatelessCall, StatelessHeaders("=?base64?ZXhlYw==?=")), 0);
  EXPECT_EQ(CodeFor(kStatelessCall, StatelessHeaders("http_get")), kHeaderMismatch);
  EXPECT_EQ(CodeFor(kStatelessCall), kHeaderMismatch);
}

TEST(McpProtocol, OnlyOneStringMayMakeAMessageLarge) {
  const std::string big = std::string(kMaxJsonBytes, 'x') + R"(\"\\)";
  const auto holding = [](std::string_view first, std::string_view second) {
    return absl::StrCat(R"({"jsonrpc": "2.0", "method": "a", "params": {"b": ")", first,
                        R"(", "c": ")", second, R"("}})");
  };
  EXPECT_EQ(CodeFor(holding(big, "")), 0);
  EXPECT_EQ(CodeFor(holding(big, big)), kInvalidRequest);
}

TEST(McpProtocol, ADamagedMessageStillGetsWellFormedJson) {
  std::mt19937 random(6);
  for (int round = 0; round < 5000; ++round) {
    std::string body(kStatelessCall);
    body.replace(random() % body.size(), random() % 8, random() % 2, static_cast<char>(random()));
    Message message;
    const auto read = ReadMessage(StatelessHeaders(), body, message);
    const http::Response response =
        read ? Respond(message, Value(Object())) : Respond(message, read.error());
    ASSERT_EQ(response.status, read ? 200 : 400) << body;
    ASSERT_EQ(test::Must(json::Parse(response.body))["id"], message.id) << body;
  }
}

TEST(McpOrigins, OnlyOursLoopbackAndThoseListedPass) {
  const std::vector<std::string> allowed = {"https://App.example:443/"};
  for (const char* origin : {"https://box.example", "https://app.example"}) {
    EXPECT_TRUE(IsApproved(origin, "https://box.example/base", allowed)) << origin;
  }
  for (const char* origin : {"null", "http://box.example", "https://box.example.evil.test",
                             "https://box.example:8443", "http://localhost"}) {
    EXPECT_FALSE(IsApproved(origin, "https://box.example", allowed)) << origin;
  }
  EXPECT_TRUE(IsApproved("http://localhost:6274", "http://127.0.0.1:8402", {}));
  EXPECT_FALSE(IsApproved("http://localhost.evil.test", "http://127.0.0.1:8402", {}));
}

TEST(McpShorten, CutsBetweenCharactersAndCountsWhatIsMissing) {
  for (size_t offset = 0; offset < 3; ++offset) {
    std::string text(offset, 'x');
    for (int i = 0; i < 10'000; ++i) text += "€";
    text.append(offset, 'x');
    const std::string shown = ShortenText(text);
    const size_t start = shown.find('\n');
    const size_t end = shown.size() - shown.rfind('\n') - 1;
    EXPECT_TRUE(text::IsValidUtf8(shown));
    EXPECT_GT(std::min(start, end), kShownBytes - 3);
    EXPECT_TRUE(shown.contains(absl::StrCat(" ", text.size() - start - end, " of ", text.size())));
  }
}

TEST(McpShorten, NamesEachCutAndLeavesTheRest) {
  const Value small = Object{{"stdout", std::string(2 * kShownBytes, 'x')}};
  EXPECT_EQ(Shorten(small), small);

  const Value shown = Shorten(
      Object{{"result", Object{{"rows", json::Array(50'000, 1)}, {"exitCode", 0}}},
             {"artifacts", json::Array{Object{{"contentBase64", std::string(20'000, 'A')}}}}});
  EXPECT_EQ(json::Write(shown["cut"]), R"([{"path":"result.rows","bytes":100001},)"
                                       R"({"path":"artifacts.0.contentBase64","bytes":20000}])");
  EXPECT_EQ(shown["result"]["exitCode"], 0);
  EXPECT_TRUE(shown["result"]["rows"].Text().starts_with("[1,1,"));
  EXPECT_LT(json::Write(shown).size(), 3 * kShownBytes);
}

}  // namespace
}  // namespace tollbox::gateway::mcp
