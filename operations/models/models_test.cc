#include "operations/models/models.h"

#include <random>

#include "common/testing/support.h"
#include "libs/json/json.h"
#include "operations/catalog/catalog.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ModelArgumentsTest : public testing::Test {
 protected:
  std::string Read(std::string_view operation, std::string_view arguments) {
    return json::Write(
        ReadLeniently(test::Must(FindAny(operation))->schema, Literal(arguments), warnings_));
  }
  std::vector<std::string> warnings_;
};

TEST_F(ModelArgumentsTest, TakesTheOneReadingThatTheSchemaLeaves) {
  const std::array<const char*, 3> cases[] = {
      {"exec", R"({"env": "{\"A\": \"1\", \"B\": \"\"}"})", R"({"env":{"A":"1","B":""}})"},
      {"exec", R"({"timeout_ms": " 5000", "stdin": 42})", R"({"timeout_ms":5000,"stdin":"42"})"},
      {"exec", R"({"command": "", "cwd": "", "env": "", "files": []})", R"({"command":""})"},
      {"exec", R"({"env": "null"})", R"({"env":null})"},
      {"exec", R"({"files": {"path": "a", "content": "", "mode": ""}})",
       R"({"files":[{"path":"a","content":""}]})"},
      {"exec", R"({"files": ["{\"path\": \"a\"}"]})", R"({"files":[{"path":"a"}]})"},
      {"exec", R"({"artifactPaths": "a.png"})", R"({"artifactPaths":["a.png"]})"},
      {"sandbox_exec", R"({"background": "True"})", R"({"background":true})"},
      {"sandbox_code", R"({"language": "JavaScript"})", R"({"language":"javascript"})"},
      {"sandbox_start", R"({"metadata": {"try": 2}})", R"({"metadata":{"try":"2"}})"},
      {"tool_compute_sandbox", R"({"input_data": "[1, 2]"})", R"({"input_data":[1,2]})"},
      {"tool_compute_sandbox", R"({"input_data": "\"[1]\""})", R"({"input_data":"[1]"})"},
      {"data_filter", R"({"data": "[\"1\"]"})", R"({"data":["1"]})"},
  };
  for (const auto& [operation, sent, meant] : cases) EXPECT_EQ(Read(operation, sent), meant);
  EXPECT_THAT(warnings_, testing::IsEmpty());
}

TEST_F(ModelArgumentsTest, LeavesWhatIsRightOrHasTwoReadings) {
  const std::array<const char*, 2> cases[] = {
      {"exec", R"({"command":"[1]","stdin":"{}","other":"[]"})"},
      {"exec", R"({"command":["ls","-l"],"files":[{"path":"a","mode":420}]})"},
      {"exec", R"({"artifactPaths":"['a']"})"},
      {"sandbox.run", R"({"command":"ls -l"})"},
      {"string_transform", R"({"replacement":"","separator":""})"},
      {"tool_compute_sandbox", R"({"input_data":["1",{"a":"[]"}]})"},
      {"tool_compute_sandbox", R"({"input_data":"plain words"})"},
  };
  for (const auto& [operation, sent] : cases) EXPECT_EQ(Read(operation, sent), sent);
  EXPECT_THAT(warnings_, testing::IsEmpty());
}

TEST_F(ModelArgumentsTest, WarnsWhereTextMayHaveBeenMeantOtherwise) {
  EXPECT_EQ(Read("tool_compute_sandbox", R"({"input_data": "94110"})"), R"({"input_data":94110})");
  Read("tool_compute_sandbox", R"({"input_data": "{'a': 1}"})");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("input_data was taken as a number"),
                                     HasSubstr("input_data was taken as text")));
}

TEST_F(ModelArgumentsTest, EachExampleFitsThePortableSchemaAndComesBackWhole) {
  for (const Operation& operation : All()) {
    const json::Value portable = PortableArguments(operation.schema, operation.example);
    EXPECT_OK(CheckSchema(PortableSchema(operation.schema), portable)) << operation.name;
    EXPECT_EQ(Read(operation.name, json::Write(portable)), json::Write(operation.example));
  }
}

TEST_F(ModelArgumentsTest, WhatComesOutIsNeverDeeperThanARequestMayBe) {
  std::mt19937 random(20);
  for (int round = 0; round < 200; ++round) {
    const size_t levels = json::kMaxDepth - random() % 6;
    const json::Object condition = {{"value", std::string(levels, '[') + std::string(levels, ']')}};
    const json::Value where = random() % 2 == 0 ? json::Value(condition) : json::Array{condition};
    const std::string read = Read("data_filter", json::Write(json::Object{{"where", where}}));
    ASSERT_OK(json::Parse(read)) << levels;
  }
}

}  // namespace
}  // namespace tollbox::operations
