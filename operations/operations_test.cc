#include <random>

#include "common/testing/support.h"
#include "libs/json/json.h"
#include "operations/catalog/catalog.h"
#include "operations/catalog/envelope.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using absl::StatusCode;
using test::FailsWith;
using test::Must;
using testing::ElementsAre;
using testing::Pair;
using testing::UnorderedElementsAre;

absl::StatusOr<job::v1::Job> Qualify(std::string_view name, std::string_view arguments) {
  return Must(Find(name))->Qualify({.arguments = Literal(arguments)});
}

json::Value RenderExec(std::string_view arguments, const job::v1::Outcome& outcome) {
  return Must(Find("exec"))
      ->render({.arguments = Literal(arguments)}, Must(Qualify("exec", arguments)), outcome);
}

TEST(Catalog, EveryExampleQualifiesAndNoReplyClashesWithTheEnvelope) {
  for (const Operation& operation : All()) {
    SCOPED_TRACE(operation.name);
    const Call call{.arguments = operation.example, .dry_run = operation.is_tool};
    const job::v1::Job job = Must(operation.Qualify(call));
    EXPECT_THAT(operation.price_classes, testing::Contains(job.price_class()));
    const json::Value reply = operation.render(call, job, {});
    for (const std::string_view field : kEnvelopeFields) EXPECT_TRUE(reply[field].IsNull());
  }
}

TEST(Catalog, SaysWhatToUseInstead) {
  EXPECT_THAT(FindTool("bash"), FailsWith(StatusCode::kPermissionDenied, "POST /exec"));
  EXPECT_THAT(FindTool("hash_generat"), FailsWith(StatusCode::kNotFound, "mean hash_generate?"));
  EXPECT_THAT(FindTool("exec"), FailsWith(StatusCode::kNotFound, "There is no tool"));
}

TEST(Catalog, QualifiesOrRefusesAnyMangledExample) {
  const json::Array odd = *Literal(R"([null, true, -1, 1e30, 0.5, "", "\u0000", "../x", [], [null],
      [{}], [{"path": 1}], {}, {"": null}, {"a": []}])")
                               .AsArray();
  std::mt19937 random(1);
  for (const Operation& operation : All()) {
    const json::Object& properties = *operation.schema["properties"].AsObject();
    for (int round = 0; round < 500; ++round) {
      Call call{.arguments = operation.example};
      for (int edit = 0; edit < 2; ++edit) {
        call.arguments.Set(properties[random() % properties.size()].first,
                           odd[random() % odd.size()]);
      }
      const absl::Status status = operation.Qualify(call).status();
      EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << json::Write(call.arguments);
    }
  }
}

TEST(Exec, TakesRequestsAsPeopleWriteThem) {
  const job::v1::Job job = Must(Qualify("exec", R"({
    "command": "ls", "cwd": "src", "stdin": null, "timeout_ms": 1500.0, "unknown": 1,
    "env": {"N": 12345678901234567890123, "ON": true, "UNSET": null},
    "files": [{"path": "./src/a", "contentBase64": "aGk"}, {"path": "/workspace/b", "content": ""}],
    "artifactPaths": ["out", {"path": "out"}]})"));
  EXPECT_EQ(job.command().working_directory(), "/workspace/src");
  EXPECT_EQ(job.limits().wall_time().nanos(), 500'000'000);
  EXPECT_THAT(job.command().environment(),
              UnorderedElementsAre(Pair("N", "12345678901234567890123"), Pair("ON", "true")));
  EXPECT_EQ(job.command().files(0).path(), "src/a");
  EXPECT_EQ(job.command().files(0).content(), "hi");
  EXPECT_EQ(job.command().files(1).path(), "b");
  EXPECT_THAT(job.command().artifact_paths(), ElementsAre("out"));
}

TEST(Exec, NamesTheFieldThatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {R"([])", "The request must be an object, not an array"},
      {R"({"command": null})", "command is required"},
      {R"({"command": ["ls"]})", "command must be a string"},
      {R"({"command": 42})", "command must be a string, not the number 42."},
      {R"({"command": " "})", "command must not be empty"},
      {R"({"command": "a\u0000"})", "command must not hold a NUL"},
      {R"({"command": "ls", "timeout_ms": 999})", "timeout_ms must be at least 1000"},
      {R"({"command": "ls", "timeout_ms": 60001})", "timeout_ms must be at most 60000"},
      {R"({"command": "ls", "timeout_ms": "5"})", "timeout_ms must be an integer, not a string"},
      {R"({"command": "ls", "env": {"A=B": "c"}})", "env must have names"},
      {R"({"command": "ls", "env": {"A": {}}})", "must be a string or a number or a boolean"},
      {R"({"command": "ls", "files": [{"path": "a"}]})", "files[0] must have either"},
      {R"({"command": "ls", "files": [{"path": "a", "contentBase64": "!"}]})", "must be base64"},
      {R"({"command": "ls", "artifactPaths": ["a", "../b"]})", "artifactPaths[1].path must be"},
      {R"({"command": "ls", "artifactPaths": ["/etc/passwd"]})", "must be a relative path"},
      {R"({"command": "ls", "files": [{"path": "a", "content": ""}, {"path": "a/b", "content": ""}]})",
       "files[1].path clashes"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_THAT(Qualify("exec", arguments), FailsWith(StatusCode::kInvalidArgument, message));
  }
}

TEST(Exec, ReplacesABadByteButDropsACharacterThatWeCut) {
  job::v1::Outcome outcome;
  outcome.set_standard_output("hi\xe2");
  outcome.set_standard_error("hi\xe2");
  outcome.set_standard_error_truncated(true);
  outcome.set_limit_exceeded(job::v1::LIMIT_WALL_TIME);
  const json::Value reply = RenderExec(R"({"command": "ls"})", outcome);
  EXPECT_EQ(reply["stdout"].Text(), "hi\uFFFD");
  EXPECT_EQ(reply["stderr"].Text(), "hi");
  EXPECT_EQ(reply["truncated"].AsBool(), true);
  EXPECT_EQ(reply["limitExceeded"].Text(), "wall_time");
}

TEST(Exec, DescribesArtifacts) {
  job::v1::Outcome outcome;
  outcome.add_artifacts()->set_path("out/empty");
  const json::Value reply =
      RenderExec(R"({"command": "ls", "artifactPaths": ["out/empty"]})", outcome);
  EXPECT_EQ(reply["artifacts"], Literal(R"([{
    "path": "out/empty", "filename": "empty", "mimeType": "application/octet-stream", "bytes": 0,
    "sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "contentBase64": ""}])"));
}

TEST(Exec, RedactsVariables) {
  EXPECT_EQ(Must(Find("exec"))->Redact(Literal(R"({"command": "ls", "env": {"TOKEN": "s3"}})")),
            Literal(R"({"command": "ls", "env": {"TOKEN": "[redacted]"}})"));
}

TEST(HashGenerate, TakesAnAlgorithmHoweverItIsSpelt) {
  EXPECT_EQ(Must(Qualify("hash_generate", R"({"input": "", "algorithm": "SHA3_256"})"))
                .tool()
                .arguments_json(),
            R"({"input":"","algorithm":"sha3-256"})");
  EXPECT_THAT(Qualify("hash_generate", R"({"input": "", "algorithm": "crc"})"),
              FailsWith(StatusCode::kInvalidArgument, R"(algorithm must be one of ["sha256")"));
}

TEST(Tool, TakesAChoiceInAnyCase) {
  EXPECT_EQ(
      Must(Qualify("data_filter", R"({"data": [], "sort": [{"path": "a", "order": "DESC"}]})"))
          .tool()
          .arguments_json(),
      R"({"data":[],"sort":[{"path":"a","order":"desc"}]})");
  EXPECT_TRUE(Qualify("string_transform", R"({"input": "", "operation": "base64Encode"})").ok());
}

TEST(Tool, SaysWhichArgumentsItIgnored) {
  const auto warnings = [](std::string_view arguments) {
    return Must(Find("data_filter"))
        ->render({.arguments = Literal(arguments)}, Must(Qualify("data_filter", arguments)),
                 {})["result"]["warnings"];
  };
  EXPECT_EQ(warnings(R"({"data": [], "filter": [], "sort": [{"path": "a", "direction": "desc"}]})"),
            Literal(R"([
      "\"filter\" was ignored. The fields are data, where, sort, select, offset, limit.",
      "sort[0].\"direction\" was ignored. The fields are path, order."])"));
  EXPECT_TRUE(warnings(R"({"data": [{"any": 1}], "filter": null})").IsNull());
}

}  // namespace
}  // namespace tollbox::operations
