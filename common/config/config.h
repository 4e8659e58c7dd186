#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tollbox::config {

struct Entry;

// One mapping in a stack of YAML files, where a later file overrides an earlier one key by key.
//
// Getters never fail: a bad value is noted with its file and line, and the fallback is returned.
// Read all the keys, then call Finish(), which reports those faults and any key that nobody read.
//
//   Section limits = root.Child("limits");
//   int64_t slots = limits.Integer("slots", 8, {.min = 1, .max = 4096});
//   ABSL_RETURN_IF_ERROR(limits.Finish());
class Section {
 public:
  struct Range {
    int64_t min = 0;
    int64_t max = INT64_MAX;
  };

  static absl::StatusOr<Section> Load(std::span<const std::filesystem::path> files);

  // A key whose value is null counts as absent.
  bool Has(std::string_view key) const;
  // For a key that may be written in two ways.
  bool HasMapping(std::string_view key) const;
  std::vector<std::string> Keys() const;
  // An absent mapping reads as an empty one.
  Section Child(std::string_view key) const;

  std::string Text(std::string_view key, std::string_view fallback) const;
  std::string RequiredText(std::string_view key) const;
  // A single value reads as a list of one. A later file replaces the whole list.
  std::vector<std::string> List(std::string_view key) const;
  // Also takes on/off and yes/no.
  bool Flag(std::string_view key, bool fallback) const;
  int64_t Integer(std::string_view key, int64_t fallback, Range range) const;
  // A positive time with its unit, such as 500ms, 10s or 24h.
  absl::Duration Duration(std::string_view key, absl::Duration fallback) const;
  // A relative path starts from the folder of the file that names it.
  std::optional<std::filesystem::path> Path(std::string_view key) const;
  // Comes from the file that `<key>_file` names or the variable that `<key>_env` names, trimmed.
  std::optional<std::string> Secret(std::string_view key) const;
  // As Secret, but it may also stand in place: for URLs, which only sometimes hold a password.
  std::optional<std::string> TextOrSecret(std::string_view key) const;

  // Notes a fault that the caller found. `problem` follows the key's name: "must be an address".
  void Reject(std::string_view key, std::string_view problem) const;
  // Accepts a key, and all below it, that is some other program's to read.
  void Ignore(std::string_view key) const;
  // InvalidArgument, with a line for each fault so far and each unread key in or below this
  // section.
  absl::Status Finish() const;

  struct Document;

 private:
  Section(std::shared_ptr<Document> document, std::vector<std::string> path);

  const Entry* Find(std::string_view key) const;
  const Entry* FindScalar(std::string_view key) const;
  // Whether `key` comes from a later file than `other`, which must be present.
  bool Overrides(std::string_view key, std::string_view other) const;

  std::shared_ptr<Document> document_;
  std::vector<std::string> path_;
};

}  // namespace tollbox::config
