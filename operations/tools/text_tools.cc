#include "libs/text/text.h"
#include "operations/tools/tool.h"
#include "operations/tools/tools.h"

namespace tollbox::operations {
namespace {

// A search costs up to the product of both lengths.
constexpr size_t kMaxSoughtBytes = 1024;

absl::StatusOr<job::v1::Job> PlanTransform(const Call& call) {
  const json::Value& arguments = call.arguments;
  if (arguments["operation"].Text() == "replace") {
    if (arguments["search"].Text().empty()) return Invalid("search is required for replace.");
    if (arguments["replacement"].IsNull()) {
      return Invalid("replacement is required for replace. To remove the text, send \"\".");
    }
  }
  for (const std::string_view name : {"search", "separator"}) {
    if (arguments[name].Text().size() <= kMaxSoughtBytes) continue;
    return Invalid(name, " must be at most ", kMaxSoughtBytes, " bytes long.");
  }
  return ToolJob(arguments, call.dry_run);
}

absl::StatusOr<job::v1::Job> PlanMatch(const Call& call) {
  const std::string_view flags = call.arguments["flags"].Text();
  if (flags.find_first_not_of("imsgu") != std::string_view::npos) {
    return Invalid("flags must be letters from i, m, s, g and u, not ", text::Quote(flags), ".");
  }
  return ToolJob(call.arguments, call.dry_run);
}

}  // namespace

Operation StringTransform() {
  Operation tool = Tool("string_transform",
                        "Changes text by Unicode's rules: case, trimming, reversing, replacing, "
                        "splitting, slugs and encodings.",
                        R"({
    "type": "object",
    "required": ["input", "operation"],
    "properties": {
      "input": {"type": "string", "description": "The text."},
      "operation": {
        "type": "string",
        "enum": ["upper", "lower", "title", "trim", "trim_start", "trim_end", "reverse", "length",
                 "slice", "replace", "split", "lines", "normalize", "slug", "snake_case",
                 "kebab_case", "camel_case", "pascal_case", "base64_encode", "base64url_encode",
                 "base64_decode", "hex_encode", "hex_decode", "url_encode", "url_decode",
                 "html_escape"]
      },
      "search": {"type": "string", "description": "For replace: the text to find, as it is."},
      "replacement": {"type": "string", "minLength": 0,
                      "description": "For replace: what to put in each place."},
      "separator": {
        "type": "string",
        "minLength": 0,
        "description": "For split. If absent, any white space; if empty, between characters."
      },
      "start": {"type": "integer", "description": "For slice: from 0; negative counts from the end."},
      "end": {"type": "integer", "description": "For slice: the first character to leave out."},
      "form": {"type": "string", "enum": ["NFC", "NFD", "NFKC", "NFKD"], "default": "NFC",
               "description": "For normalize."},
      "locale": {"type": "string", "description": "For upper, lower and title: a language, such as tr."}
    }
  })",
                        R"({"input": "Crème brûlée, s'il vous plaît", "operation": "slug"})");
  tool.plan = PlanTransform;
  return tool;
}

Operation RegexMatch() {
  Operation tool = Tool("regex_match",
                        "Finds every match of a regular expression, and gives "
                        "{matched, matches: [{text, index, groups}]}.",
                        R"({
    "type": "object",
    "required": ["pattern", "input"],
    "properties": {
      "pattern": {"type": "string", "description": "RE2 syntax: no lookaround, no backreference."},
      "input": {"type": "string", "description": "The text to search."},
      "flags": {
        "type": "string",
        "description": "i ignores case, m makes ^ and $ match at each line, s lets . match a line break. g and u are always on."
      },
      "limit": {"type": "integer", "minimum": 1, "maximum": 10000, "default": 1000,
                "description": "The most matches to give."}
    }
  })",
                        R"json({"pattern": "(\\w+)@(\\w+)", "input": "to ada@example"})json");
  tool.plan = PlanMatch;
  return tool;
}

}  // namespace tollbox::operations
