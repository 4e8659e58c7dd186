#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::policy {

using Words = std::span<const std::string>;

struct Source {
  std::string_view file_name;
  std::string_view text;
  const json::Value& root;
};

// A place in a policy file, where there may be no value. Null counts as none. Each error is
// InvalidArgument and reads "<file>:<line>: <path> <problem>". It must not outlive its source.
class Field {
 public:
  explicit Field(const Source& source) : Field(source, source.root, source.root, "") {}

  bool IsSet() const { return !value_->IsNull(); }
  const json::Value& value() const { return *value_; }
  // Such as "tools.exec.limits[0]".
  const std::string& path() const { return path_; }
  Field operator[](std::string_view name) const;

  // The names of an object's members, each of which must be among `known`. `noun` says what they
  // are. A name in `unsupported` is refused as such, unless it holds nothing.
  absl::StatusOr<std::vector<std::string>> Names(std::string_view noun, Words known,
                                                 Words unsupported = {}) const;
  // None, if the field is not set.
  absl::StatusOr<std::vector<Field>> Items() const;
  absl::StatusOr<std::string> OneOf(Words choices) const;

  absl::Status Refuse(std::string_view problem) const;
  // Says what is wanted here, and what was found.
  absl::Status MustBe(std::string_view wanted) const;

 private:
  Field(const Source& source, const json::Value& value, const json::Value& nearest,
        std::string path)
      : source_(&source), value_(&value), nearest_(&nearest), path_(std::move(path)) {}

  const Source* source_;
  const json::Value* value_;
  // The value, or else the closest one around it that the file has.
  const json::Value* nearest_;
  std::string path_;
};

}  // namespace tollbox::policy
