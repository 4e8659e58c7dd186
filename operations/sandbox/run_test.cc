#include "operations/sandbox/run.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/testing/support.h"
#include "operations/catalog/envelope.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using test::FailsWith;
using test::Must;

absl::StatusOr<job::v1::Job> Qualify(const json::Value& arguments) {
  return SandboxRun().Qualify({.arguments = arguments});
}

json::Value ExampleWith(std::string_view field, json::Value value) {
  json::Value arguments = SandboxRun().example;
  arguments.Set(field, std::move(value));
  return arguments;
}

absl::StatusOr<job::v1::Job> QualifyLimit(std::string_view name, int64_t value) {
  json::Value limits = SandboxRun().example["limits"];
  limits.Set(name, value);
  return Qualify(ExampleWith("limits", limits));
}

auto Refused(const std::string& message) {
  return FailsWith(absl::StatusCode::kInvalidArgument, message);
}

TEST(SandboxRun, EachLimitDecidesTheClassAndIsNeverWidened) {
  const std::tuple<const char*, int64_t, int64_t, int64_t> table[] = {
      {"cpuMillis", 1, 5000, 30000},
      {"wallTimeMs", 100, 10000, 60000},
      {"memoryBytes", 16777216, 268435456, 536870912},
      {"processes", 1, 16, 64},
      {"diskBytes", 1048576, 67108864, 1073741824},
      {"outputBytes", 1, 65536, 1048576},
      {"artifactBytes", 1, 1048576, 1048576},
  };
  for (const auto& [name, least, most_if_short, most] : table) {
    SCOPED_TRACE(name);
    EXPECT_THAT(QualifyLimit(name, least - 1), Refused(absl::StrCat(name, " must be at least")));
    EXPECT_THAT(QualifyLimit(name, most + 1), Refused(absl::StrCat(name, " must be at most")));
    EXPECT_EQ(Must(QualifyLimit(name, least)).price_class(), "sandbox.short");
    EXPECT_EQ(Must(QualifyLimit(name, most_if_short)).price_class(), "sandbox.short");
    if (most == most_if_short) continue;
    EXPECT_EQ(Must(QualifyLimit(name, most_if_short + 1)).price_class(), "sandbox.standard");
    EXPECT_EQ(Must(QualifyLimit(name, most)).price_class(), "sandbox.standard");
  }
}

TEST(SandboxRun, AlwaysWantsGvisorAndNoNetwork) {
  const job::v1::Job job = Must(Qualify(Literal(R"({"command": ["ls", ""], "code": null})")));
  EXPECT_TRUE(job.command().require_gvisor());
  EXPECT_TRUE(job.command().forbid_network());
  EXPECT_THAT(job.command().argv(), testing::ElementsAre("ls", ""));
  EXPECT_EQ(job.price_class(), "sandbox.standard");
}

TEST(SandboxRun, NamesTheFieldThatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"code": "1"})", "runtime is required"},
      {R"({"runtime": "node"})", "code is required"},
      {R"({"runtime": "ruby", "code": "1"})", R"(runtime must be one of ["node","python"])"},
      {R"({"runtime": "node", "code": "\ufeff\n"})", "code must not be empty"},
      {R"({"runtime": "node", "code": "1", "args": ["a", "\u0000"]})", "args[1] must be"},
      {R"({"command": []})", "command must start with the name of a program"},
      {R"({"command": "ls"})", "command must be an array"},
      {R"({"command": ["ls"], "args": []})", "command does not go with args"},
      {R"({"command": ["ls"], "network": true})", "is not a known field"},
      {R"({"command": ["ls"], "limits": {"gpus": 1}})", "is not a known field"},
      {R"({"command": ["ls"], "artifactPaths": [{"path": "a", "mode": 1}]})", "not a known field"},
      {R"({"command": ["ls"], "stdinBase64": "!"})", "stdinBase64 must be base64"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_THAT(Qualify(Literal(arguments)), Refused(message)) << arguments;
  }
}

TEST(SandboxRun, CountsCharactersForTextAndBytesForAllInput) {
  std::string code;
  for (int i = 0; i < 262'144; ++i) code += "é";
  EXPECT_TRUE(Qualify(ExampleWith("code", code)).ok());
  EXPECT_THAT(Qualify(ExampleWith("code", code + "x")), Refused("at most 262144 characters"));

  json::Value arguments = ExampleWith("code", code);
  arguments.Set("stdinBase64", absl::Base64Escape(code));
  EXPECT_TRUE(Qualify(arguments).ok());
  arguments.Set("files", Literal(R"([{"path": "a", "content": "x"}])"));
  EXPECT_THAT(Qualify(arguments), Refused("at most 1 MiB in all"));

  const auto with_path = [](const std::string& path) {
    return Qualify(ExampleWith("artifactPaths", json::Array{path}));
  };
  EXPECT_TRUE(with_path("a/" + std::string(254, 'b')).ok());
  EXPECT_THAT(with_path("a/" + std::string(255, 'b')), Refused("up to 256 characters"));
  EXPECT_THAT(with_path(std::string(256, 'b')), Refused("no part longer than 255 bytes"));
}

TEST(SandboxRun, ClaimsNoCleanUpThatTheExecutorDidNotSee) {
  const Operation run = SandboxRun();
  const json::Value reply = run.render({.arguments = run.example}, {}, {});
  EXPECT_EQ(reply["execution"]["cleanup"]["state"].Text(), "cleanup_failed");
}

TEST(SandboxRun, ItsEnvelopeIsLeftOutOfItsOwnDigestAlone) {
  const json::Value enclosed = SandboxRun().enclose({}, {});
  EXPECT_EQ(WithoutEnvelope("sandbox.run", enclosed), Literal("{}"));
  EXPECT_EQ(WithoutEnvelope("exec", enclosed), enclosed);
}

}  // namespace
}  // namespace tollbox::operations
