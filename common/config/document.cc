#include "common/config/document.h"

#include <absl/strings/str_cat.h>
#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include <sstream>

#include "common/files/files.h"

namespace tollbox::config {
namespace {

// Aliases let a small file describe a huge or endless tree.
constexpr size_t kMaxDepth = 16;
constexpr size_t kMaxEntries = 100'000;

void Flatten(const YAML::Node& mapping, const Entry& source, const KeyPath& parent,
             std::map<KeyPath, Entry>& entries) {
  if (parent.size() > kMaxDepth || entries.size() > kMaxEntries) {
    throw YAML::Exception(mapping.Mark(), "this is too large for a configuration");
  }
  std::set<std::string> seen;
  for (const auto& member : mapping) {
    const YAML::Node& key = member.first;
    const YAML::Node& value = member.second;
    if (!seen.insert(key.Scalar()).second) {
      throw YAML::Exception(key.Mark(), absl::StrCat(key.Scalar(), " is set twice; keep one"));
    }
    if (value.IsNull()) continue;
    KeyPath path = parent;
    path.push_back(key.Scalar());
    Entry& entry = entries[path] = source;
    entry.line = key.Mark().line + 1;
    if (value.IsMap()) {
      entry.kind = Entry::Kind::kMapping;
      Flatten(value, source, path, entries);
    } else if (value.IsSequence()) {
      entry.kind = Entry::Kind::kList;
      for (const YAML::Node& item : value) entry.items.push_back(item.Scalar());
    } else {
      entry.text = value.Scalar();
    }
  }
}

// At a stray comma the parser finds one empty document after another, until memory runs out.
void RefuseEndlessDocuments(const std::string& text) {
  struct Watch : YAML::EmitFromEvents {
    using EmitFromEvents::EmitFromEvents;
    void OnDocumentStart(const YAML::Mark& mark) override {
      if (mark.pos == last_start) throw YAML::Exception(mark, "this cannot stand here; remove it");
      last_start = mark.pos;
    }
    std::optional<int> last_start;
  };
  YAML::Emitter unused;
  Watch watch(unused);
  std::istringstream stream(text);
  for (YAML::Parser parser(stream); parser.HandleNextDocument(watch);) {
  }
}

}  // namespace

absl::Status Section::Document::Merge(const std::filesystem::path& file) {
  const absl::StatusOr<std::string> text = files::Read(file);
  if (!text.ok()) return absl::InvalidArgumentError(text.status().message());
  try {
    RefuseEndlessDocuments(*text);
    for (const YAML::Node& root : YAML::LoadAll(*text)) {
      if (root.IsNull()) continue;
      if (!root.IsMap()) throw YAML::Exception(root.Mark(), "expected lines of `key: value`");
      Flatten(root, {.file = file, .layer = layers++}, {}, entries);
    }
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.string(), ":", error.mark.line + 1, ": ", error.msg));
  }
  return absl::OkStatus();
}

}  // namespace tollbox::config
