#include <absl/status/status_macros.h>
#include <re2/re2.h>

#include <algorithm>

#include "executor-svc/tools/pure.h"
#include "libs/json/json.h"
#include "operations/tools/row_query.h"

namespace tollbox::executor::tools {
namespace {

using json::Value;
using operations::RowQuery;

struct Row {
  const Value* value;
  // What is at each of the query's sort paths.
  std::vector<const Value*> keys;
};

absl::Status Keep(const RowQuery::Test& test, std::vector<Row>& rows, CpuBudget& budget) {
  ABSL_RETURN_IF_ERROR(budget.Check());
  const auto condition = policy::Condition::Make(test.path, test.op, test.operand);
  if (!condition.ok()) return Fail("A value in where ", condition.status().message(), ".");
  std::optional<RE2> pattern;
  if (test.op == policy::Operator::kRegex) {
    pattern.emplace(test.operand.Text(), RE2::Quiet);
  }
  std::vector<Row> kept;
  for (Row& row : rows) {
    ABSL_RETURN_IF_ERROR(budget.Check());
    if (pattern) {
      const std::string_view text = test.path.Find(*row.value).Text();
      ABSL_RETURN_IF_ERROR(CheckSearchCost(*pattern, text.size()));
    }
    if (condition->Test(*row.value) == policy::Match::kYes) kept.push_back(std::move(row));
  }
  rows = std::move(kept);
  return absl::OkStatus();
}

// False, true, numbers, strings, and then lists and objects, which have no order of their own.
int Rank(const Value& value) {
  if (const std::optional<bool> flag = value.AsBool()) return *flag ? 1 : 0;
  if (value.AsNumber()) return 2;
  return value.AsString() ? 3 : 4;
}

bool ComesBefore(const Row& left, const Row& right, std::span<const RowQuery::SortKey> sort) {
  for (size_t i = 0; i < sort.size(); ++i) {
    const Value& a = *left.keys[i];
    const Value& b = *right.keys[i];
    if (a.IsNull() != b.IsNull()) return b.IsNull();
    const std::partial_ordering order =
        Rank(a) == Rank(b) ? policy::Compare(a, b) : Rank(a) <=> Rank(b);
    if (std::is_lt(order) || std::is_gt(order)) return std::is_lt(order) != sort[i].descending;
  }
  return false;
}

absl::Status Sort(const RowQuery& query, std::vector<Row>& rows, CpuBudget& budget) {
  if (query.sort.empty()) return absl::OkStatus();
  for (Row& row : rows) {
    for (const RowQuery::SortKey& key : query.sort) row.keys.push_back(&key.path.Find(*row.value));
  }
  // Once the budget is spent all rows compare equal, which ends a merge sort quickly and safely.
  std::ranges::stable_sort(rows, [&](const Row& left, const Row& right) {
    return budget.Check().ok() && ComesBefore(left, right, query.sort);
  });
  return budget.Check();
}

Output Select(const RowQuery& query, const Value& row, size_t& bytes) {
  if (query.select.empty()) return row;
  json::Object fields;
  for (const policy::Path& path : query.select) {
    const Value& field = path.Find(row);
    bytes += path.text().size() + json::Write(field).size() + std::size(R"("":)");
    ABSL_RETURN_IF_ERROR(CheckOutputSize(bytes));
    fields.emplace_back(path.text(), field);
  }
  return fields;
}

}  // namespace

Output DataFilter(const Value& arguments) {
  CpuBudget budget;
  ABSL_ASSIGN_OR_RETURN(const RowQuery query, RowQuery::Read(arguments));
  const json::Array* data = arguments["data"].AsArray();
  if (data == nullptr) return Fail("data must be a list.");

  std::vector<Row> rows;
  for (const Value& value : *data) rows.push_back({.value = &value});
  for (const RowQuery::Test& test : query.where) {
    ABSL_RETURN_IF_ERROR(Keep(test, rows, budget));
  }
  ABSL_RETURN_IF_ERROR(Sort(query, rows, budget));

  json::Array output;
  size_t bytes = 0;
  for (int64_t i = query.offset; i < std::ssize(rows) && std::ssize(output) < query.limit; ++i) {
    ABSL_ASSIGN_OR_RETURN(Value row, Select(query, *rows[i].value, bytes));
    output.push_back(std::move(row));
  }
  return output;
}

}  // namespace tollbox::executor::tools
