#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::policy {

// An operator's JSON or YAML file, as a value that knows its lines.
class Document {
 public:
  // Takes UTF-8 or UTF-16, with any line ends. The name's extension says which language it is in;
  // with neither, JSON starts with "{". InvalidArgument's message starts "<file_name>:<line>: ".
  static absl::StatusOr<Document> Parse(std::string_view file_name, std::string_view bytes);

  const std::string& file_name() const { return file_name_; }
  const json::Value& root() const { return root_; }
  // From 1. For a member, the line of its name. REQUIRES: `part` is inside root().
  int LineOf(const json::Value& part) const;

 private:
  std::string file_name_;
  json::Value root_;
  std::string text_;
  std::vector<int> yaml_lines_;
};

}  // namespace tollbox::policy
