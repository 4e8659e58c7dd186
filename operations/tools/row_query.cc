#include "operations/tools/row_query.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "libs/json/json.h"
#include "operations/tools/tool.h"

namespace tollbox::operations {
namespace {

// These bound the cost of one test on one row. The executor bounds their sum.
constexpr size_t kMaxPathBytes = 256;
constexpr size_t kMaxOperandBytes = 1024;
constexpr size_t kMaxListBytes = 64 << 10;
constexpr size_t kMaxListItems = 1000;

std::span<const json::Value> Items(const json::Value& list) {
  if (const json::Array* items = list.AsArray()) return *items;
  return {};
}

absl::StatusOr<policy::Path> ReadPath(const json::Value& text, std::string_view place) {
  if (text.Text().size() > kMaxPathBytes) {
    return Invalid(place, " must be at most ", kMaxPathBytes, " bytes long.");
  }
  absl::StatusOr<policy::Path> path = policy::Path::Parse(text.Text());
  if (!path.ok()) return Invalid(place, " ", path.status().message(), ".");
  return path;
}

absl::StatusOr<RowQuery::Test> ReadTest(const json::Value& test, const std::string& place) {
  ABSL_ASSIGN_OR_RETURN(policy::Path path, ReadPath(test["path"], place + ".path"));
  const std::optional<policy::Operator> op = policy::ParseOperator(test["op"].Text());
  if (!op) {
    return Invalid(place, ".op must be one of ", absl::StrJoin(policy::OperatorNames(), ", "), ".");
  }
  const json::Value& operand = test["value"];
  const bool takes_list = op == policy::Operator::kIn || op == policy::Operator::kNotIn;
  const size_t max_bytes = takes_list ? kMaxListBytes : kMaxOperandBytes;
  if (json::Write(operand).size() > max_bytes || Items(operand).size() > kMaxListItems) {
    return Invalid(place, ".value must be at most ", max_bytes, " bytes of JSON, with at most ",
                   kMaxListItems, " items.");
  }
  if (op != policy::Operator::kRegex || !operand.AsString()) {
    const absl::Status fits = policy::Condition::Make(path, *op, operand).status();
    if (!fits.ok()) return Invalid(place, ".value ", fits.message(), ".");
  }
  return RowQuery::Test{std::move(path), *op, operand};
}

}  // namespace

absl::StatusOr<RowQuery> RowQuery::Read(const json::Value& arguments) {
  RowQuery query{.offset = arguments["offset"].AsInteger().value_or(0),
                 .limit = arguments["limit"].AsInteger().value_or(INT64_MAX)};
  for (const json::Value& test : Items(arguments["where"])) {
    ABSL_ASSIGN_OR_RETURN(Test read,
                          ReadTest(test, absl::StrCat("where[", query.where.size(), "]")));
    query.where.push_back(std::move(read));
  }
  for (const json::Value& key : Items(arguments["sort"])) {
    ABSL_ASSIGN_OR_RETURN(
        policy::Path path,
        ReadPath(key["path"], absl::StrCat("sort[", query.sort.size(), "].path")));
    query.sort.push_back({std::move(path), key["order"].Text() == "desc"});
  }
  for (const json::Value& field : Items(arguments["select"])) {
    if (std::ranges::contains(query.select, field.Text(), &policy::Path::text)) continue;
    ABSL_ASSIGN_OR_RETURN(policy::Path path, ReadPath(field, "select"));
    query.select.push_back(std::move(path));
  }
  return query;
}

}  // namespace tollbox::operations
