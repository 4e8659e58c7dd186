#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/config/config.h"

namespace tollbox::config {

using KeyPath = std::vector<std::string>;

struct Entry {
  enum class Kind { kScalar, kMapping, kList };
  Kind kind = Kind::kScalar;
  std::string text;
  // A list's items. One that is not a single value is empty.
  std::vector<std::string> items;
  std::filesystem::path file;
  int line = 0;
  // Which file of the stack, counted from the first.
  int layer = 0;
};

// The files, flattened and merged, and what readers have made of them so far.
struct Section::Document {
  // Lays a YAML file over what is here.
  absl::Status Merge(const std::filesystem::path& file);

  std::map<KeyPath, Entry> entries;
  std::set<KeyPath> asked;
  // Keys that a reader would take, though it has only looked whether they are there.
  std::set<KeyPath> expected;
  std::map<KeyPath, std::string> faults;
  int layers = 0;
};

}  // namespace tollbox::config
