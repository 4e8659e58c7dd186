#include "executor-svc/tools/testing/calls.h"

namespace tollbox::executor::tools {
namespace {

std::string Query(std::string_view query) {
  return Answer("data_filter", absl::StrCat(R"({"data": [
      {"id": "a", "n": 9007199254740993, "user": {"name": "Ada", "tags": ["x", "y"]}},
      {"id": "b", "n": 2.0, "user": {"name": "Bob"}},
      {"id": "c", "n": "2"},
      {"id": "d", "n": null},
      {"id": "e", "n": 2}], )",
                                            query, "}"));
}

std::string Ids(std::string_view query) {
  const json::Value rows = test::Must(json::Parse(Query(query)));
  std::string ids;
  for (const json::Value& row : *rows.AsArray()) ids += row["id"].Text();
  return ids;
}

TEST(DataFilter, HasThePolicysOperators) {
  const std::array<std::string_view, 4> cases[] = {
      {"n", "eq", "2", "be"},
      {"n", "neq", "2", "a"},
      {"id", "in", R"(["a", "d"])", "ad"},
      {"id", "not_in", R"(["a", "d"])", "bce"},
      {"id", "lt", R"("b")", "a"},
      {"n", "lte", "2", "be"},
      {"n", "gt", "9007199254740992", "a"},
      {"id", "gte", R"("d")", "de"},
      {"user.name", "regex", R"("^B")", "b"},
      {"user.tags", "contains", R"("y")", "a"},
      {"user.tags.1", "exists", "true", "a"},
      {"n", "exists", "false", "d"},
  };
  for (const auto& [path, op, value, ids] : cases) {
    EXPECT_EQ(Ids(absl::StrFormat(R"("where": [{"path": "%s", "op": "%s", "value": %s}])", path, op,
                                  value)),
              ids)
        << op;
  }
}

TEST(DataFilter, SortsStablyWithAbsentKeysLast) {
  EXPECT_EQ(Ids(R"("sort": [{"path": "n"}])"), "beacd");
  EXPECT_EQ(Ids(R"("sort": [{"path": "n", "order": "desc"}])"), "cabed");
  EXPECT_EQ(Ids(R"("sort": [{"path": "n"}, {"path": "id", "order": "desc"}])"), "ebacd");
  EXPECT_EQ(Answer("data_filter", R"({"data": [10, 9, true], "sort": [{"path": ""}]})"),
            "[true,9,10]");
}

TEST(DataFilter, SelectsAndPages) {
  EXPECT_EQ(Query(R"("select": ["id", "user.name", "id"], "offset": 1, "limit": 2)"),
            R"([{"id":"b","user.name":"Bob"},{"id":"c","user.name":null}])");
  EXPECT_EQ(Query(R"("limit": 0)"), "[]");
}

TEST(DataFilter, RefusesAQueryThatCannotBeRight) {
  EXPECT_THAT(Query(R"("where": [{"path": "n", "op": "="}])"), Refused("where[0].op must be one"));
  EXPECT_THAT(Query(R"("where": [{"path": "n", "op": "in", "value": 1}])"),
              Refused("where[0].value must be a list"));
  EXPECT_THAT(Query(R"("sort": [{"path": "a[0]"}])"), Refused("sort[0].path must be names"));
}

TEST(DataFilter, CompilesNoPatternUntilItRuns) {
  EXPECT_THAT(Query(R"("where": [{"path": "id", "op": "regex", "value": "("}])"), Failed("RE2"));
}

TEST(DataFilter, StaysQuickAndSmall) {
  const json::Array data = {json::Object{{"a", json::Array{Repeat("a", 1'500'000)}}}};
  EXPECT_THAT(Answer("data_filter", {{"data", data}, {"select", json::Array{"", "a", "a.0"}}}),
              Failed("4 MiB"));
  const json::Value test = json::Object{{"path", "a.0"}, {"op", "regex"}, {"value", "a.{999}b"}};
  EXPECT_THAT(Answer("data_filter", {{"data", data}, {"where", json::Array{test}}}),
              Failed("can search at most"));
}

}  // namespace
}  // namespace tollbox::executor::tools
