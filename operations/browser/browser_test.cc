#include "operations/browser/browser.h"

#include "common/testing/support.h"
#include "libs/json/json.h"
#include "operations/catalog/catalog.h"
#include "operations/catalog/policy_view.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using test::Must;
using testing::HasSubstr;

absl::StatusOr<job::v1::Job> Visit(std::string_view arguments, const Ceilings& ceilings = {}) {
  return Browser().Qualify({.arguments = Literal(arguments), .ceilings = ceilings});
}

// The reply to a job that asked for a screenshot, and left these files.
json::Value ReplyTo(const std::map<std::string, std::string>& files, job::v1::Outcome ran = {}) {
  for (const auto& [name, content] : files) {
    job::v1::File& file = *ran.add_artifacts();
    file.set_path("/tmp/browser/" + name);
    file.set_content(content);
  }
  return Browser().render({}, Must(Visit(R"({"html": "a"})")), ran);
}

TEST(Browser, NamesTheFieldThatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"url": " ", "script": ""})", "url or html is required"},
      {R"({"url": "a.example", "html": "a"})", "url does not go with html"},
      {R"({"url": "file:///etc/passwd"})", "url must start with http://"},
      {R"({"url": "javascript:a"})", "url must be a URL"},
      {R"({"url": "https://a@b.example"})", "url must hold no user name"},
      {R"({"html": "a", "outputs": ["video"]})", "outputs[0] must be one of"},
      {R"({"html": "a", "viewport": {"width": 4097}})", "viewport.width must be at most 4096"},
      {R"({"html": "a", "timeout_ms": 60001})", "timeout_ms must be at most 60000"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_THAT(Visit(arguments), test::FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
  // Short enough as it is written, and not once it is escaped.
  EXPECT_THAT(Visit(R"({"url": "a.example/?)" + std::string(3000, '^') + "\"}"),
              test::FailsWith(absl::StatusCode::kInvalidArgument, "url must be at most"));
  EXPECT_THAT(Visit(R"({"html": "a"})", {.browser_memory_bytes = 256 << 20}),
              test::FailsWith(absl::StatusCode::kInvalidArgument, "needs 512 MiB"));
}

TEST(Browser, ShowsAPolicyTheAddressThatItWillOpen) {
  const std::pair<const char*, const char*> cases[] = {
      {" Example.COM ", "https://example.com/"},
      {"example.com/go?to=http://b", "https://example.com/go?to=http://b"},
      {"localhost:8080/a/../b#/c", "http://localhost:8080/b"},
      {"localhost-tools.example/https://a", "https://localhost-tools.example/https://a"},
      {"HTTP://bücher.example.:80/%61 b", "http://xn--bcher-kva.example/a%20b"},
  };
  const Operation browser = Browser();
  for (const auto& [written, plain] : cases) {
    const Call call{.arguments = json::Object{{"url", written}, {"html", ""}}};
    const json::Value seen = PolicyArguments(browser, call, Must(browser.Qualify(call)));
    EXPECT_EQ(seen["url"].Text(), plain);
    EXPECT_EQ(seen["timeout_ms"].AsInteger(), 30'000);
  }
}

TEST(Browser, AnyJobInItsImageHasItsLimits) {
  for (const auto& [name, arguments] : {std::pair{"browser", R"({"html": "a"})"},
                                        {"exec", R"({"command": "ls", "image": "browser"})"},
                                        {"sandbox_start", R"({"image": "browser"})"}}) {
    const job::v1::Job job = Must(Must(FindAny(name))->Qualify({.arguments = Literal(arguments)}));
    EXPECT_EQ(job.limits().memory_bytes(), 1 << 30) << name;
    EXPECT_EQ(job.limits().processes(), 512) << name;
  }
}

TEST(Browser, KeepsOnlyWhatHasThePromisedShape) {
  const json::Value reply = ReplyTo(
      {{"screenshot", "png"},
       {"report", R"({"title": 1, "text": "a", "httpStatus": 1e9, "result": "[1]", "jobId": "x",
                      "console": [{"type": "log", "text": "b", "more": 1}]})"}});
  EXPECT_EQ(json::Write(reply), json::Write(Literal(R"({
    "success": true, "url": null, "title": null, "text": "a", "html": null, "httpStatus": null,
    "screenshot": "cG5n", "pdf": null, "result": [1], "console": [{"type": "log", "text": "b"}],
    "stderr": "", "error": null, "truncated": false, "limitExceeded": null, "durationMs": 0})")));
}

TEST(Browser, SaysWhyAnOutputIsMissing) {
  EXPECT_THAT(ReplyTo({{"report", "{}"}})["error"].Text(), HasSubstr("screenshot does not fit"));
  EXPECT_THAT(ReplyTo({{"report", R"({"result": "["})"}, {"screenshot", ""}})["error"].Text(),
              HasSubstr("result cannot be sent"));
  EXPECT_THAT(ReplyTo({})["error"].Text(), HasSubstr("ended early"));
  job::v1::Outcome hog;
  hog.set_limit_exceeded(job::v1::LIMIT_MEMORY);
  EXPECT_THAT(ReplyTo({{"report", "{}"}}, hog)["error"].Text(), HasSubstr("limit on memory"));
}

}  // namespace
}  // namespace tollbox::operations
