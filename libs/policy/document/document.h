#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <span>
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

using Words = std::span<const std::string>;
using WordList = std::vector<std::string>;

// A place in a document, where there may be no value. Null counts as none. Each error is
// InvalidArgument and reads "<file>:<line>: <path> <problem>". It must not outlive its document.
class Field {
 public:
  explicit Field(const Document& document)
      : Field(document, document.root(), document.root(), "") {}

  bool IsSet() const { return !value_->IsNull(); }
  const json::Value& value() const { return *value_; }
  // Such as "tools.exec.limits[0]".
  const std::string& path() const { return path_; }
  Field operator[](std::string_view name) const;

  // The names of an object's members, each of which must be among `known`. `noun` says what they
  // are.
  absl::StatusOr<WordList> Names(std::string_view noun, Words known) const;
  absl::Status HasOnlyKeys(const WordList& known) const { return Names("key", known).status(); }
  // None, if the field is not set.
  absl::StatusOr<std::vector<Field>> Items() const;
  absl::StatusOr<std::string> OneOf(Words choices) const;
  // Empty, if the field is not set.
  absl::StatusOr<std::string> Text() const;
  absl::StatusOr<int64_t> Integer(int64_t least) const;

  absl::Status Refuse(std::string_view problem) const;
  // Says what is wanted here, and what was found.
  absl::Status MustBe(std::string_view wanted) const;

 private:
  Field(const Document& document, const json::Value& value, const json::Value& nearest,
        std::string path)
      : document_(&document), value_(&value), nearest_(&nearest), path_(std::move(path)) {}

  const Document* document_;
  const json::Value* value_;
  // The value, or else the closest one around it that the file has.
  const json::Value* nearest_;
  std::string path_;
};

// `; did you mean "x"?`, or else `; choose from "x", "y"`.
std::string Advice(std::string_view word, Words choices);

}  // namespace tollbox::policy
