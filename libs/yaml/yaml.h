#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"

// The reader of every YAML file, so that configs and policies take the same text and refuse it in
// the same words. Each error is InvalidArgument, and reads "<file>:<line>: column <n>: <problem>".
namespace tollbox::yaml {

struct Document {
  json::Value root;
  // Of each value, from 1, in the order written. For a member, the line of its name.
  std::vector<int> lines;
};

enum class Scalars {
  // A bare word is a number or a boolean only if JSON would take it for one, so `no` and `0xAb`
  // stay text.
  kTyped,
  // All but null are text, as they were written.
  kText,
};

// Takes UTF-8 or UTF-16 with any line ends, and gives UTF-8 with "\n" and no byte-order mark.
std::string Decode(std::string_view bytes);

// Gives the documents that are not empty. REQUIRES: `text` is as Decode gives it.
absl::StatusOr<std::vector<Document>> ParseAll(std::string_view file_name, const std::string& text,
                                               Scalars scalars);

// For a file that must hold one document. Its scalars are typed.
absl::StatusOr<Document> Parse(std::string_view file_name, const std::string& text);

}  // namespace tollbox::yaml
