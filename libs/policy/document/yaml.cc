#include "libs/policy/document/yaml.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

// Aliases let a small file describe a huge or endless tree.
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMaxTextBytes = 4 << 20;

json::Value ReadScalar(const YAML::Node& node) {
  const std::string& word = node.Scalar();
  if (node.Tag() == "!" || node.Tag() == "tag:yaml.org,2002:str") return word;
  if (node.Tag() != "?") throw YAML::Exception(node.Mark(), "put text that has a ! in quotes");
  const absl::StatusOr<json::Value> literal = json::Parse(absl::AsciiStrToLower(word));
  if (literal.ok() && (literal->AsNumber() || literal->AsBool())) return *literal;
  return word;
}

class Reader {
 public:
  explicit Reader(std::vector<int>& lines) : lines_(lines) {}

  json::Value Read(const YAML::Node& node, const YAML::Mark& mark, int depth) {
    lines_.push_back(mark.line + 1);
    text_bytes_ += node.Scalar().size();
    if (depth > json::kMaxDepth / 2 || lines_.size() > kMaxValues || text_bytes_ > kMaxTextBytes) {
      throw YAML::Exception(mark, "this is too large or too deep");
    }
    if (node.IsMap()) return ReadMapping(node, depth);
    if (node.IsScalar()) return ReadScalar(node);
    if (node.IsNull()) return nullptr;
    json::Array items;
    for (const YAML::Node& item : node) items.push_back(Read(item, item.Mark(), depth + 1));
    return items;
  }

 private:
  json::Object ReadMapping(const YAML::Node& mapping, int depth) {
    json::Object members;
    std::set<std::string> seen;
    for (const auto& member : mapping) {
      const YAML::Node& key = member.first;
      if (!key.IsScalar()) throw YAML::Exception(key.Mark(), "a key must be a word");
      if (!seen.insert(key.Scalar()).second) {
        throw YAML::Exception(key.Mark(), "duplicate key " + text::Quote(key.Scalar()));
      }
      text_bytes_ += key.Scalar().size();
      members.emplace_back(key.Scalar(), Read(member.second, key.Mark(), depth + 1));
    }
    return members;
  }

  std::vector<int>& lines_;
  size_t text_bytes_ = 0;
};

// The parser takes a tab for the end of an indent, which would move a rule to another parent.
void RefuseTabs(std::string_view text) {
  YAML::Mark mark;
  for (size_t start = 0; start < text.size(); ++mark.line) {
    const size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, end - start);
    const std::string_view content = absl::StripAsciiWhitespace(line);
    if (line.starts_with('\t') && !content.empty() && !content.starts_with('#')) {
      throw YAML::Exception(mark, "YAML is indented with spaces; replace this tab");
    }
    start = end + 1;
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

absl::StatusOr<json::Value> ParseYaml(const std::string& text, std::vector<int>& lines) {
  try {
    if (!absl::StripLeadingAsciiWhitespace(text).starts_with('{')) RefuseTabs(text);
    RefuseEndlessDocuments(text);
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.empty()) throw YAML::Exception(YAML::Mark(), "the text is empty");
    if (documents.size() > 1) {
      throw YAML::Exception(documents[1].Mark(), "a second document starts here; join the two");
    }
    return Reader(lines).Read(documents[0], documents[0].Mark(), 0);
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(absl::StrCat("line ", std::max(error.mark.line + 1, 1),
                                                   ", column ", error.mark.column + 1, ": ",
                                                   text::ToValidUtf8(error.msg)));
  }
}

}  // namespace tollbox::policy
