#include <absl/status/status_macros.h>

#include "operations/tools/row_query.h"
#include "operations/tools/tool.h"
#include "operations/tools/tools.h"

namespace tollbox::operations {
namespace {

absl::StatusOr<job::v1::Job> Plan(const Call& call) {
  ABSL_RETURN_IF_ERROR(RowQuery::Read(call.arguments).status());
  return ToolJob(call.arguments, call.dry_run);
}

}  // namespace

Operation DataFilter() {
  Operation tool = Tool("data_filter", "Filters, sorts and trims a list of JSON rows.", R"({
    "type": "object",
    "required": ["data"],
    "properties": {
      "data": {"type": "array", "maxItems": 100000, "description": "The rows."},
      "where": {
        "type": "array",
        "maxItems": 16,
        "description": "Conditions that a row must all meet. A number never equals text.",
        "items": {
          "type": "object",
          "required": ["path", "op"],
          "properties": {
            "path": {"type": "string", "description": "Such as user.tags.0. Empty for the row itself."},
            "op": {
              "type": "string",
              "enum": ["eq", "neq", "in", "not_in", "lt", "lte", "gt", "gte", "regex", "contains",
                       "exists"]
            },
            "value": {"description": "What to compare with."}
          }
        }
      },
      "sort": {
        "type": "array",
        "maxItems": 8,
        "description": "The first key counts most. Rows that lack a key come last.",
        "items": {
          "type": "object",
          "required": ["path"],
          "properties": {
            "path": {"type": "string"},
            "order": {"type": "string", "enum": ["asc", "desc"], "default": "asc"}
          }
        }
      },
      "select": {"type": "array", "maxItems": 64, "items": {"type": "string"},
                 "description": "The paths to keep. Each becomes a member of that name."},
      "offset": {"type": "integer", "minimum": 0, "description": "How many rows to skip."},
      "limit": {"type": "integer", "minimum": 0, "description": "The most rows to give."}
    }
  })",
                        R"({"data": [{"id": "a", "n": 3}, {"id": "b", "n": 1}, {"id": "c", "n": 5}],
                            "where": [{"path": "n", "op": "gt", "value": 2}],
                            "sort": [{"path": "n", "order": "desc"}], "select": ["id"]})");
  tool.plan = Plan;
  return tool;
}

}  // namespace tollbox::operations
