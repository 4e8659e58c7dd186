#include "common/config/document.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <utility>

#include "common/files/files.h"
#include "libs/yaml/yaml.h"

namespace tollbox::config {
namespace {

size_t CountValues(const json::Value& value) {
  size_t count = 1;
  if (const json::Array* items = value.AsArray()) {
    for (const json::Value& item : *items) count += CountValues(item);
  } else if (const json::Object* members = value.AsObject()) {
    for (const auto& [key, member] : *members) count += CountValues(member);
  }
  return count;
}

// `lines` starts with that of the mapping itself.
void Flatten(const json::Object& mapping, std::span<const int> lines, const Entry& source,
             const KeyPath& parent, std::map<KeyPath, Entry>& entries) {
  lines = lines.subspan(1);
  for (const auto& [key, value] : mapping) {
    const std::span<const int> own = std::exchange(lines, lines.subspan(CountValues(value)));
    if (value.IsNull()) continue;
    KeyPath path = parent;
    path.push_back(key);
    Entry& entry = entries[path] = source;
    entry.line = own.front();
    entry.text = value.Text();
    if (value.AsObject()) {
      entry.kind = Entry::Kind::kMapping;
      Flatten(*value.AsObject(), own, source, path, entries);
    } else if (value.AsArray()) {
      entry.kind = Entry::Kind::kList;
      for (const json::Value& item : *value.AsArray()) entry.items.emplace_back(item.Text());
    }
  }
}

}  // namespace

absl::Status Section::Document::Merge(const std::filesystem::path& file) {
  const absl::StatusOr<std::string> bytes = files::Read(file);
  if (!bytes.ok()) return absl::InvalidArgumentError(bytes.status().message());
  ABSL_ASSIGN_OR_RETURN(const std::vector<yaml::Document> documents,
                        yaml::ParseAll(file.string(), yaml::Decode(*bytes), yaml::Scalars::kText));
  for (const auto& [root, lines] : documents) {
    if (!root.AsObject()) {
      return absl::InvalidArgumentError(
          absl::StrCat(file.string(), ":", lines.front(), ": expected lines of `key: value`"));
    }
    Flatten(*root.AsObject(), lines, {.file = file, .layer = layers++}, {}, entries);
  }
  return absl::OkStatus();
}

}  // namespace tollbox::config
