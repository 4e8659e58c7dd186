#include "common/config/config.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cstdlib>

#include "common/config/document.h"
#include "common/files/files.h"

namespace tollbox::config {
namespace {

KeyPath Join(KeyPath path, std::string_view key) {
  path.emplace_back(key);
  return path;
}

bool IsWithin(const KeyPath& path, const KeyPath& ancestor) {
  return path.size() >= ancestor.size() &&
         std::equal(ancestor.begin(), ancestor.end(), path.begin());
}

bool IsChild(const KeyPath& path, const KeyPath& parent) {
  return path.size() == parent.size() + 1 && IsWithin(path, parent);
}

std::string Describe(const Section::Document& document, const KeyPath& path,
                     std::string_view problem) {
  const auto entry = document.entries.find(path);
  const std::string place =
      entry == document.entries.end()
          ? ""
          : absl::StrCat(entry->second.file.string(), ":", entry->second.line, ": ");
  return absl::StrCat(place, absl::StrJoin(path, "."), " ", problem);
}

std::string Trim(std::string_view secret) {
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(secret, "\xEF\xBB\xBF")));
}

// The entry, unless it is a list or a mapping. The complaint gives the key's default as its
// example, and a test holds docs/configuration.md to those examples.
const Entry* RequireScalar(const Section& section, std::string_view key, const Entry* entry,
                           std::string_view fallback) {
  if (entry == nullptr || entry->kind == Entry::Kind::kScalar) return entry;
  section.Reject(
      key, absl::StrCat("must be a single value", fallback.empty() ? "" : ", such as ", fallback));
  return nullptr;
}

}  // namespace

Section::Section(std::shared_ptr<Document> document, std::vector<std::string> path)
    : document_(std::move(document)), path_(std::move(path)) {}

absl::StatusOr<Section> Section::Load(std::span<const std::filesystem::path> files) {
  auto document = std::make_shared<Document>();
  for (const auto& file : files) ABSL_RETURN_IF_ERROR(document->Merge(file));
  return Section(std::move(document), {});
}

bool Section::Has(std::string_view key) const {
  return document_->entries.contains(*document_->expected.insert(Join(path_, key)).first);
}

bool Section::HasMapping(std::string_view key) const {
  return Has(key) && document_->entries.at(Join(path_, key)).kind == Entry::Kind::kMapping;
}

std::vector<std::string> Section::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [path, entry] : document_->entries) {
    if (IsChild(path, path_)) keys.push_back(path.back());
  }
  return keys;
}

const Entry* Section::Find(std::string_view key) const {
  const KeyPath path = Join(path_, key);
  document_->asked.insert(path);
  const auto entry = document_->entries.find(path);
  return entry == document_->entries.end() ? nullptr : &entry->second;
}

const Entry* Section::FindScalar(std::string_view key) const {
  return RequireScalar(*this, key, Find(key), "");
}

Section Section::Child(std::string_view key) const {
  if (const Entry* entry = Find(key); entry != nullptr && entry->kind != Entry::Kind::kMapping) {
    Reject(key, "must hold indented lines of `key: value`");
  }
  return Section(document_, Join(path_, key));
}

std::string Section::Text(std::string_view key, std::string_view fallback) const {
  const Entry* entry = RequireScalar(*this, key, Find(key), fallback);
  return entry != nullptr ? entry->text : std::string(fallback);
}

std::string Section::RequiredText(std::string_view key) const {
  std::string text = Text(key, "");
  if (text.empty()) Reject(key, "must be set");
  return text;
}

std::vector<std::string> Section::List(std::string_view key) const {
  const Entry* entry = Find(key);
  if (entry == nullptr) return {};
  if (entry->kind == Entry::Kind::kScalar) return {entry->text};
  if (entry->kind == Entry::Kind::kList && !std::ranges::contains(entry->items, "")) {
    return entry->items;
  }
  Reject(key, "must be a list of single values, such as [a, b]");
  return {};
}

bool Section::Flag(std::string_view key, bool fallback) const {
  const Entry* entry = RequireScalar(*this, key, Find(key), fallback ? "on" : "off");
  if (entry == nullptr) return fallback;
  const std::string word = absl::AsciiStrToLower(entry->text);
  if (word == "true" || word == "on" || word == "yes") return true;
  if (word == "false" || word == "off" || word == "no") return false;
  Reject(key, "must be on or off");
  return fallback;
}

int64_t Section::Integer(std::string_view key, int64_t fallback, Range range) const {
  // A fallback that could not be written in the file stands for "none".
  const bool is_valid = fallback >= range.min && fallback <= range.max;
  const Entry* entry = RequireScalar(*this, key, Find(key), is_valid ? absl::StrCat(fallback) : "");
  if (entry == nullptr) return fallback;
  int64_t number = 0;
  if (absl::SimpleAtoi(absl::StrReplaceAll(entry->text, {{"_", ""}}), &number) &&
      number >= range.min && number <= range.max) {
    return number;
  }
  Reject(key, absl::StrCat("must be a whole number from ", range.min, " to ", range.max));
  return fallback;
}

absl::Duration Section::Duration(std::string_view key, absl::Duration fallback) const {
  const bool is_valid = fallback > absl::ZeroDuration();
  const Entry* entry =
      RequireScalar(*this, key, Find(key), is_valid ? absl::FormatDuration(fallback) : "");
  if (entry == nullptr) return fallback;
  absl::Duration duration;
  if (absl::ParseDuration(absl::StrReplaceAll(entry->text, {{" ", ""}}), &duration) &&
      duration > absl::ZeroDuration() && duration < absl::Hours(24 * 365 * 100)) {
    return duration;
  }
  Reject(key, "must be a positive time with its unit, such as 500ms, 10s or 24h");
  return fallback;
}

std::optional<std::filesystem::path> Section::Path(std::string_view key) const {
  const Entry* entry = FindScalar(key);
  if (entry == nullptr) return std::nullopt;
  return std::filesystem::absolute(entry->file).parent_path() / entry->text;
}

std::optional<std::string> Section::Secret(std::string_view key) const {
  const std::string file_key = absl::StrCat(key, "_file");
  const std::string variable_key = absl::StrCat(key, "_env");
  if (document_->entries.contains(Join(path_, key))) {
    Reject(key, absl::StrCat("is a secret: use ", file_key, " or ", variable_key, " instead"));
  }
  const std::optional<std::filesystem::path> file = Path(file_key);
  const std::string variable = Text(variable_key, "");
  if (!variable.empty() && !Overrides(file_key, variable_key)) {
    if (const char* value = std::getenv(variable.c_str())) return Trim(value);
    Reject(variable_key, "names an environment variable that is not set");
  } else if (file) {
    const absl::StatusOr<std::string> content = files::Read(*file);
    if (content.ok()) return Trim(*content);
    Reject(file_key, absl::StrCat("is not usable: ", content.status().message()));
  }
  return std::nullopt;
}

std::optional<std::string> Section::TextOrSecret(std::string_view key) const {
  const std::string file_key = absl::StrCat(key, "_file");
  const std::string variable_key = absl::StrCat(key, "_env");
  const Entry* entry = FindScalar(key);
  if (entry != nullptr && !Overrides(file_key, key) && !Overrides(variable_key, key)) {
    Ignore(file_key);
    Ignore(variable_key);
    return entry->text;
  }
  document_->entries.erase(Join(path_, key));
  return Secret(key);
}

bool Section::Overrides(std::string_view key, std::string_view other) const {
  return Has(key) && Find(key)->layer > Find(other)->layer;
}

void Section::Reject(std::string_view key, std::string_view problem) const {
  Ignore(key);
  // The first fault in a key is the cause of any others.
  document_->faults.try_emplace(Join(path_, key), problem);
}

void Section::Ignore(std::string_view key) const {
  const KeyPath ignored = Join(path_, key);
  document_->asked.insert(ignored);
  for (const auto& [path, entry] : document_->entries) {
    if (IsWithin(path, ignored)) document_->asked.insert(path);
  }
}

absl::Status Section::Finish() const {
  std::vector<std::string> lines;
  for (const auto& [path, problem] : document_->faults) {
    lines.push_back(Describe(*document_, path, problem));
  }
  for (const auto& [path, entry] : document_->entries) {
    if (path == path_ || !IsWithin(path, path_) || document_->asked.contains(path)) continue;
    const KeyPath parent(path.begin(), path.end() - 1);
    if (parent != path_ && !document_->asked.contains(parent)) continue;
    std::set<std::string> known;
    for (const std::set<KeyPath>* keys : {&document_->asked, &document_->expected}) {
      for (const KeyPath& key : *keys) {
        if (IsChild(key, parent)) known.insert(key.back());
      }
    }
    lines.push_back(Describe(
        *document_, path, "is not a known key; the keys here are " + absl::StrJoin(known, ", ")));
  }
  return lines.empty() ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

}  // namespace tollbox::config
