#include "libs/yaml/yaml.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <unicode/unistr.h>
#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::yaml {
namespace {

// Aliases let a small file describe a huge or endless tree.
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMaxTextBytes = 4 << 20;
constexpr size_t kMaxDocuments = 16;

json::Value ReadScalar(const YAML::Node& node, Scalars scalars) {
  const std::string& word = node.Scalar();
  if (node.Tag() == "!" || node.Tag() == "tag:yaml.org,2002:str") return word;
  if (scalars == Scalars::kText && !node.Tag().starts_with('!')) return word;
  if (node.Tag() != "?") throw YAML::Exception(node.Mark(), "put text that has a ! in quotes");
  const absl::StatusOr<json::Value> literal = json::Parse(absl::AsciiStrToLower(word));
  if (literal.ok() && (literal->AsNumber() || literal->AsBool())) return *literal;
  return word;
}

class Reader {
 public:
  Reader(Scalars scalars, std::vector<int>& lines) : scalars_(scalars), lines_(lines) {}

  json::Value Read(const YAML::Node& node, const YAML::Mark& mark, int depth) {
    lines_.push_back(mark.line + 1);
    text_bytes_ += node.Scalar().size();
    if (depth > json::kMaxDepth / 2 || lines_.size() > kMaxValues || text_bytes_ > kMaxTextBytes) {
      throw YAML::Exception(mark, "this is too large or too deep");
    }
    if (node.IsMap()) return ReadMapping(node, depth);
    if (node.IsScalar()) return ReadScalar(node, scalars_);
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
        throw YAML::Exception(
            key.Mark(), absl::StrCat("duplicate key ", text::Quote(key.Scalar()), "; keep one"));
      }
      text_bytes_ += key.Scalar().size();
      members.emplace_back(key.Scalar(), Read(member.second, key.Mark(), depth + 1));
    }
    return members;
  }

  const Scalars scalars_;
  std::vector<int>& lines_;
  size_t text_bytes_ = 0;
};

constexpr std::string_view kTabProblem = "YAML is indented with spaces; replace this tab";

// The parser takes a tab for the end of an indent, which would move a key to another parent.
void RefuseTabs(std::string_view text) {
  YAML::Mark mark;
  bool is_first = true;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::string_view content = absl::StripAsciiWhitespace(line);
    if (!content.empty() && !content.starts_with('#')) {
      // JSON's indents mean nothing.
      if (std::exchange(is_first, false) && content.starts_with('{')) return;
      if (line.starts_with('\t')) throw YAML::Exception(mark, std::string(kTabProblem));
    }
    ++mark.line;
  }
}

// A tab after spaces is sound inside a block of text, so it is blamed only where reading has
// failed.
bool IsIndentedWithTab(std::string_view text, int number) {
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (number-- == 0) return line.substr(0, line.find_first_not_of(" \t")).contains(" \t");
  }
  return false;
}

absl::Status ErrorAt(std::string_view file_name, int line, int column, std::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(file_name, ":", std::max(line, 1), ": column ",
                                                 column, ": ", text::ToValidUtf8(problem)));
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

// Windows PowerShell's ">" and Notepad's "Unicode" write UTF-16, with a byte-order mark.
std::string Decode(std::string_view bytes) {
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    icu::UnicodeString(bytes.data(), static_cast<int32_t>(bytes.size()), "UTF-16")
        .toUTF8String(text);
    bytes = text;
  }
  return absl::StrReplaceAll(absl::StripPrefix(bytes, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

absl::StatusOr<std::vector<Document>> ParseAll(std::string_view file_name, const std::string& text,
                                               Scalars scalars) {
  try {
    RefuseTabs(text);
    RefuseEndlessDocuments(text);
    std::vector<Document> documents;
    for (const YAML::Node& node : YAML::LoadAll(text)) {
      if (node.IsNull()) continue;
      if (documents.size() == kMaxDocuments)
        throw YAML::Exception(node.Mark(), "too many documents");
      Document& document = documents.emplace_back();
      document.root = Reader(scalars, document.lines).Read(node, node.Mark(), 0);
    }
    return documents;
  } catch (const YAML::Exception& error) {
    return ErrorAt(
        file_name, error.mark.line + 1, error.mark.column + 1,
        IsIndentedWithTab(text, error.mark.line) ? kTabProblem : std::string_view(error.msg));
  }
}

absl::StatusOr<Document> Parse(std::string_view file_name, const std::string& text) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Document> documents,
                        ParseAll(file_name, text, Scalars::kTyped));
  if (documents.empty()) return ErrorAt(file_name, 1, 1, "the text is empty");
  if (documents.size() == 1) return std::move(documents[0]);
  return ErrorAt(file_name, documents[1].lines[0], 1,
                 "a second document starts here; join the two");
}

}  // namespace tollbox::yaml
