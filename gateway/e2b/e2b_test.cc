#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "gateway/e2b/connect.h"
#include "gateway/e2b/start.h"
#include "libs/json/json.h"
#include "operations/schema.h"

namespace tollbox::gateway::e2b {
namespace {

using operations::Literal;
using testing::HasSubstr;

Task<Answer<std::string>> TakeSome(std::string& bytes, std::mt19937& random) {
  std::string piece = bytes.substr(0, 1 + random() % 9);
  bytes.erase(0, piece.size());
  co_return piece;
}

// The messages of a body that arrives in random pieces, up to its end or its first fault.
Answer<std::vector<json::Value>> ReadInPieces(std::string body, std::mt19937& random) {
  http::Request request;
  request.rest_of_body = std::bind_front(TakeSome, std::ref(body), std::ref(random));
  MessageReader reader(request, /*max_message_bytes=*/100);
  for (std::vector<json::Value> messages;;) {
    Answer<json::Value> message = SyncWait(reader.Next());
    if (!message) return std::unexpected(message.error());
    if (message->IsNull()) return messages;
    messages.push_back(*std::move(message));
  }
}

TEST(E2bStream, GivesItsMessagesHoweverItIsCutAndRefusesAPartOfOne) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<json::Value> sent;
    std::string body;
    for (size_t count = 1 + random() % 4; sent.size() < count;) {
      sent.emplace_back(json::Object{{"text", std::string(random() % 60, 'x')}});
      body += EncodeMessage(sent.back());
    }
    EXPECT_TRUE(ReadInPieces(body, random) == sent);
    const size_t last = EncodeMessage(sent.back()).size();
    EXPECT_FALSE(ReadInPieces(body.substr(0, body.size() - 1 - random() % (last - 1)), random));
  }
  EXPECT_FALSE(ReadInPieces(EncodeMessage(json::Object{{"text", std::string(100, 'x')}}), random));
  EXPECT_FALSE(ReadInPieces(EncodeEnd({}), random));
}

TEST(E2bCreate, RefusesByNameWhatItWouldNotHonour) {
  const auto refusal = [](std::string_view name, std::string_view value) {
    const json::Object body = {{"templateID", "base"}, {std::string(name), Literal(value)}};
    return ReadCreate(body, {}).error_or(Problem()).detail();
  };
  EXPECT_THAT(refusal("gpus", "1"), HasSubstr("gpus"));
  EXPECT_THAT(refusal("timeout", "86401"), HasSubstr("timeout"));
  EXPECT_THAT(refusal("iam", R"({"tokens": {}})"), HasSubstr("iam"));
  EXPECT_THAT(refusal("network", R"({"denyOut": ["10.0.0.0/8"]})"), HasSubstr("network.denyOut"));
  EXPECT_THAT(refusal("network", R"({"denyOut": ["0.0.0.0/0"], "allowOut": ["10.0.0.1"]})"),
              HasSubstr("network.allowOut"));
  EXPECT_EQ(refusal("network", R"({"allowOut": [], "rules": {}, "allowPublicTraffic": false})"),
            "");
}

TEST(E2bCreate, DenyingAllTrafficMeansNoNetwork) {
  const Answer<StartPlan> plan =
      ReadCreate(Literal(R"({"templateID": "base", "network": {"denyOut": ["0.0.0.0/0"]}})"), {});
  ASSERT_TRUE(plan);
  EXPECT_EQ(plan->arguments["network"].AsBool(), false);
}

TEST(E2bTemplate, MayEndInASize) {
  EXPECT_EQ(Template::Parse("code-interpreter-v1:large").name, "data");
  EXPECT_EQ(Template::Parse("base:medium").size.Text(), "medium");
  EXPECT_EQ(Template::Parse("mine:v2").name, "mine:v2");
  EXPECT_TRUE(Template::Parse("mine:v2").size.IsNull());
}

TEST(E2bListing, PagesGoOnPastAnItemThatHasGone) {
  std::vector<Listed> items;
  for (const int second : {10, 9, 8})
    items.push_back({absl::FromUnixSeconds(second), "id", second});
  const Answer<http::Response> first = PageOf(items, {{"limit", "1"}});
  EXPECT_EQ(first->body, "[10]");
  items.erase(items.begin());
  const Answer<http::Response> rest =
      PageOf(items, {{"nextToken", std::string(FindHeader(first->headers, "X-Next-Token"))}});
  EXPECT_EQ(rest->body, "[9,8]");
  EXPECT_EQ(FindHeader(rest->headers, "X-Next-Token"), "");
}

}  // namespace
}  // namespace tollbox::gateway::e2b
