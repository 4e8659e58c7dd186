#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <vector>

#include "libs/json/value.h"
#include "libs/policy/condition.h"

namespace tollbox::operations {

// What a call to data_filter asks for.
struct RowQuery {
  // Not yet a policy::Condition: a pattern can be costly to compile, and nobody has paid yet.
  struct Test {
    policy::Path path;
    policy::Operator op;
    json::Value operand;
  };
  struct SortKey {
    policy::Path path;
    bool descending = false;
  };

  // InvalidArgument's message starts with the argument's name.
  static absl::StatusOr<RowQuery> Read(const json::Value& arguments);

  // A row must meet them all.
  std::vector<Test> where;
  std::vector<SortKey> sort;
  // No path is there twice. If there is none, rows stay whole.
  std::vector<policy::Path> select;
  int64_t offset = 0;
  int64_t limit = INT64_MAX;
};

}  // namespace tollbox::operations
