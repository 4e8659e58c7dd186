#include "gateway/mcp/tools/shorten.h"

#include <absl/strings/str_cat.h>

#include "libs/json/json.h"
#include "libs/text/shorten.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Value;

// A list or an object may hold two shortened streams, and more besides.
constexpr size_t kMaxCompoundBytes = 6 * kShownBytes;
// One that is wider or deeper is data, and is cut as a whole.
constexpr size_t kMaxMembers = 64;
constexpr int kMaxDepth = 6;

bool HoldsBase64(const Value& object, std::string_view name) {
  return name.ends_with("Base64") || name == "png" || name == "jpeg" || name == "screenshot" ||
         name == "pdf" || (name == "data" && object["mimeType"].AsString());
}

class Shortener {
 public:
  json::Object Members(const Value& object, const std::string& prefix, int depth) {
    json::Object members;
    for (const auto& [name, member] : *object.AsObject()) {
      if (HoldsBase64(object, name) && member.Text().size() > 2 * kShownBytes) {
        cuts_.emplace_back(prefix + name, member.Text().size());
        members.emplace_back(name, nullptr);
      } else {
        members.emplace_back(name, Visit(member, prefix + name, depth + 1));
      }
    }
    return members;
  }

  json::Array Cuts() const {
    json::Array cuts;
    for (const auto& [path, bytes] : cuts_) {
      cuts.emplace_back(json::Object{{"path", path}, {"bytes", bytes}});
    }
    return cuts;
  }

 private:
  Value Visit(const Value& value, const std::string& path, int depth) {
    if (const std::string* text = value.AsString()) {
      return text->size() > 2 * kShownBytes ? Cut(*text, path) : value;
    }
    const size_t earlier_cuts = cuts_.size();
    Value shortened = value;
    if (depth < kMaxDepth && value.AsObject() && value.AsObject()->size() <= kMaxMembers) {
      shortened = Members(value, path + ".", depth);
    } else if (depth < kMaxDepth && value.AsArray() && value.AsArray()->size() <= kMaxMembers) {
      json::Array items;
      for (const Value& item : *value.AsArray()) {
        items.push_back(Visit(item, absl::StrCat(path, ".", items.size()), depth + 1));
      }
      shortened = std::move(items);
    }
    if (Weight(shortened) <= kMaxCompoundBytes) return shortened;
    cuts_.resize(earlier_cuts);
    return Cut(json::Write(value), path);
  }

  // Its size as JSON, were nothing escaped.
  static size_t Weight(const Value& value) {
    size_t bytes = 2 + value.Text().size();
    if (const json::Number* number = value.AsNumber()) bytes = number->literal.size();
    if (const json::Array* items = value.AsArray()) {
      for (const Value& item : *items) bytes += 1 + Weight(item);
    }
    if (const json::Object* members = value.AsObject()) {
      for (const auto& [name, member] : *members) bytes += 4 + name.size() + Weight(member);
    }
    return bytes;
  }

  Value Cut(std::string_view text, const std::string& path) {
    cuts_.emplace_back(path, text.size());
    return ShortenText(text);
  }

  std::vector<std::pair<std::string, size_t>> cuts_;
};

}  // namespace

std::string ShortenText(std::string_view text) { return text::Shorten(text, kShownBytes); }

Value Shorten(const Value& object) {
  Shortener shortener;
  Value shortened = shortener.Members(object, "", 0);
  if (json::Array cuts = shortener.Cuts(); !cuts.empty()) shortened.Set("cut", std::move(cuts));
  return shortened;
}

}  // namespace tollbox::gateway::mcp
