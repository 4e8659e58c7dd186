#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <cstring>
#include <map>
#include <string>
#include <string_view>

#include "executor-svc/tools/pure.h"
#include "executor-svc/tools/strings/unicode.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools {
namespace {

using unicode::Case;

std::string WithoutSpace(std::string_view text) {
  std::string compact(text);
  std::erase_if(compact, absl::ascii_isspace);
  return compact;
}

absl::StatusOr<std::string> AsText(std::string bytes) {
  if (text::IsValidUtf8(bytes)) return bytes;
  return Fail("The decoded bytes are not UTF-8 text. Handle binary data in a sandbox.");
}

// Each decoder gives valid UTF-8, or InvalidArgument.

// Takes both alphabets, with or without padding and line breaks.
absl::StatusOr<std::string> DecodeBase64(std::string_view text) {
  const std::string standard = absl::StrReplaceAll(WithoutSpace(text), {{"-", "+"}, {"_", "/"}});
  std::string bytes;
  if (standard.contains('\0') || !absl::Base64Unescape(standard, &bytes)) {
    return Fail("The input is not valid base64.");
  }
  return AsText(std::move(bytes));
}

// Takes white space, and "0x" in front.
absl::StatusOr<std::string> DecodeHex(std::string_view text) {
  std::string bytes;
  if (!absl::HexStringToBytes(absl::StripPrefix(WithoutSpace(text), "0x"), &bytes)) {
    return Fail("The input must be pairs of hex digits.");
  }
  return AsText(std::move(bytes));
}

// Leaves "+" as it is.
absl::StatusOr<std::string> DecodeUrl(std::string_view text) {
  const auto escaped = boost::urls::make_pct_string_view(text);
  if (!escaped) return Fail("Each % in the input must be followed by two hex digits.");
  return AsText(escaped->decode());
}

// Escapes all but RFC 3986's unreserved characters.
std::string EncodeUrl(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

using Parts = std::vector<std::string_view>;

constexpr size_t kMaxListItems = 100'000;
constexpr size_t kMaxNameBytes = 4096;

// memmem stays fast on text that nearly matches everywhere. REQUIRES: `separator` is not empty.
Parts SplitAt(std::string_view text, std::string_view separator) {
  Parts parts;
  while (const void* found = memmem(text.data(), text.size(), separator.data(), separator.size())) {
    parts.emplace_back(text.data(), static_cast<const char*>(found));
    text.remove_prefix(parts.back().size() + separator.size());
  }
  parts.push_back(text);
  return parts;
}

Output List(const Parts& parts) {
  if (parts.size() > kMaxListItems) return Fail("There are over ", kMaxListItems, " parts.");
  return json::Array(parts.begin(), parts.end());
}

Output Split(std::string_view input, const json::Value& options) {
  const std::string* separator = options["separator"].AsString();
  if (separator == nullptr) return List(unicode::SplitAtSpace(input));
  if (!separator->empty()) return List(SplitAt(input, *separator));
  ABSL_ASSIGN_OR_RETURN(const Parts characters, unicode::Characters(input));
  return List(characters);
}

Output Lines(std::string_view input) {
  const std::string text = absl::StrReplaceAll(input, {{"\r\n", "\n"}, {"\r", "\n"}});
  Parts lines = SplitAt(text, "\n");
  if (lines.back().empty()) lines.pop_back();
  return List(lines);
}

Output Replace(std::string_view input, const json::Value& options) {
  const std::string_view search = options["search"].Text();
  const std::string_view replacement = options["replacement"].Text();
  if (search.empty()) return input;
  const Parts parts = SplitAt(input, search);
  ABSL_RETURN_IF_ERROR(CheckOutputSize((parts.size() - 1) * replacement.size()));
  return absl::StrJoin(parts, replacement);
}

Output Reverse(std::string_view input) {
  ABSL_ASSIGN_OR_RETURN(const Parts characters, unicode::Characters(input));
  return absl::StrJoin(characters.rbegin(), characters.rend(), "");
}

Output Length(std::string_view input) {
  ABSL_ASSIGN_OR_RETURN(const Parts characters, unicode::Characters(input));
  return characters.size();
}

Output Slice(std::string_view input, const json::Value& options) {
  ABSL_ASSIGN_OR_RETURN(const Parts characters, unicode::Characters(input));
  const int64_t size = std::ssize(characters);
  const auto place = [&](std::string_view name, int64_t fallback) {
    const int64_t index = options[name].AsInteger().value_or(fallback);
    return characters.begin() + std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const auto start = place("start", 0);
  return absl::StrJoin(start, std::max(start, place("end", size)), "");
}

Output Slug(std::string_view input) {
  ABSL_ASSIGN_OR_RETURN(const std::string latin, unicode::Romanize(input));
  std::string words = absl::AsciiStrToLower(absl::StrReplaceAll(latin, {{"'", ""}}));
  std::ranges::replace_if(words, std::not_fn(absl::ascii_isalnum), ' ');
  return absl::StrJoin(unicode::SplitAtSpace(words), "-");
}

Output Name(std::string_view input, Case first, Case others, std::string_view joint) {
  if (input.size() > kMaxNameBytes) return Fail("A name may have ", kMaxNameBytes, " bytes.");
  std::vector<std::string> parts;
  for (const std::string_view part : unicode::NameParts(input)) {
    ABSL_ASSIGN_OR_RETURN(std::string cased,
                          unicode::ChangeCase(part, parts.empty() ? first : others));
    parts.push_back(std::move(cased));
  }
  return absl::StrJoin(parts, joint);
}

}  // namespace

Output StringTransform(const json::Value& arguments) {
  using enum Case;
  const std::string_view input = arguments["input"].Text();
  const std::string_view locale = arguments["locale"].Text();
  const std::map<std::string_view, std::function<Output()>> operations = {
      {"upper", [&] { return unicode::ChangeCase(input, kUpper, locale); }},
      {"lower", [&] { return unicode::ChangeCase(input, kLower, locale); }},
      {"title", [&] { return unicode::ChangeCase(input, kTitle, locale); }},
      {"trim", [&] { return unicode::TrimEnd(unicode::TrimStart(input)); }},
      {"trim_start", [&] { return unicode::TrimStart(input); }},
      {"trim_end", [&] { return unicode::TrimEnd(input); }},
      {"reverse", [&] { return Reverse(input); }},
      {"length", [&] { return Length(input); }},
      {"slice", [&] { return Slice(input, arguments); }},
      {"replace", [&] { return Replace(input, arguments); }},
      {"split", [&] { return Split(input, arguments); }},
      {"lines", [&] { return Lines(input); }},
      {"normalize", [&] { return unicode::Normalize(input, arguments["form"].Text()); }},
      {"slug", [&] { return Slug(input); }},
      {"snake_case", [&] { return Name(input, kLower, kLower, "_"); }},
      {"kebab_case", [&] { return Name(input, kLower, kLower, "-"); }},
      {"camel_case", [&] { return Name(input, kLower, kTitle, ""); }},
      {"pascal_case", [&] { return Name(input, kTitle, kTitle, ""); }},
      {"base64_encode", [&] { return absl::Base64Escape(input); }},
      {"base64url_encode", [&] { return absl::WebSafeBase64Escape(input); }},
      {"base64_decode", [&] { return DecodeBase64(input); }},
      {"hex_encode", [&] { return absl::BytesToHexString(input); }},
      {"hex_decode", [&] { return DecodeHex(input); }},
      {"url_encode", [&] { return EncodeUrl(input); }},
      {"url_decode", [&] { return DecodeUrl(input); }},
      {"html_escape", [&] { return EscapeHtml(input); }},
  };
  const std::string_view name = arguments["operation"].Text();
  const auto operation = operations.find(name);
  if (operation == operations.end()) return Fail("There is no operation ", text::Quote(name), ".");
  return operation->second();
}

}  // namespace tollbox::executor::tools
