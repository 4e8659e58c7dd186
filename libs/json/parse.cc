#include <absl/strings/str_cat.h>

#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <set>

#include "libs/json/json.h"
#include "libs/json/number.h"
#include "libs/text/text.h"

namespace tollbox::json {
namespace {

using ErrorCode = boost::system::error_code;
using Piece = boost::json::string_view;

// An array or object that is still being read.
struct Container {
  // Returns false for a key that is already there.
  bool AddKey(const std::string& key) {
    // A scan is the quickest for a few members. Past that a tree, which no choice of keys can slow.
    constexpr size_t kMaxScanned = 16;
    if (members.size() < kMaxScanned) {
      if (std::ranges::contains(members, key, &Object::value_type::first)) return false;
    } else {
      if (keys.empty()) {
        for (const auto& member : members) keys.insert(member.first);
      }
      if (!keys.insert(key).second) return false;
    }
    members.emplace_back(key, nullptr);
    return true;
  }

  bool is_object = false;
  Array items;
  Object members;
  std::set<std::string> keys;
};

// Builds a Value from the parser's events. The names are those that Boost.JSON calls.
class Builder {
 public:
  static constexpr size_t max_array_size = SIZE_MAX;
  static constexpr size_t max_object_size = SIZE_MAX;
  static constexpr size_t max_string_size = SIZE_MAX;
  static constexpr size_t max_key_size = SIZE_MAX;

  bool on_array_begin(ErrorCode&) { return Open({.is_object = false}); }
  bool on_object_begin(ErrorCode&) { return Open({.is_object = true}); }
  bool on_array_end(size_t, ErrorCode&) { return Close(); }
  bool on_object_end(size_t, ErrorCode&) { return Close(); }

  bool on_key_part(Piece piece, size_t, ErrorCode&) { return Gather(piece); }
  bool on_key(Piece piece, size_t, ErrorCode& error) {
    const std::string key = Complete(piece);
    return open_.back().AddKey(key) ||
           Refuse(absl::StrCat("duplicate key ", text::Quote(key)), error);
  }
  bool on_string_part(Piece piece, size_t, ErrorCode&) { return Gather(piece); }
  bool on_string(Piece piece, size_t, ErrorCode&) { return Add(Complete(piece)); }

  bool on_number_part(Piece piece, ErrorCode&) { return Gather(piece); }
  bool on_int64(int64_t, Piece piece, ErrorCode& error) { return AddNumber(piece, error); }
  bool on_uint64(uint64_t, Piece piece, ErrorCode& error) { return AddNumber(piece, error); }
  bool on_double(double, Piece piece, ErrorCode& error) { return AddNumber(piece, error); }
  bool on_bool(bool flag, ErrorCode&) { return Add(flag); }
  bool on_null(ErrorCode&) { return Add(nullptr); }

  bool on_document_begin(ErrorCode&) { return true; }
  bool on_document_end(ErrorCode&) { return true; }
  bool on_comment_part(Piece, ErrorCode&) { return true; }
  bool on_comment(Piece, ErrorCode&) { return true; }

  Value TakeResult() { return std::move(result_); }
  // Set when it was this class that stopped the parser.
  const std::string& refusal() const { return refusal_; }

 private:
  bool Gather(Piece piece) {
    pieces_.append(piece.data(), piece.size());
    return true;
  }

  std::string Complete(Piece last) {
    Gather(last);
    return std::exchange(pieces_, {});
  }

  bool Open(Container container) {
    open_.push_back(std::move(container));
    return true;
  }

  bool Close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    return Add(done.is_object ? Value(std::move(done.members)) : Value(std::move(done.items)));
  }

  bool AddNumber(Piece last, ErrorCode& error) {
    std::string literal = Complete(last);
    if (!IsIntegerLiteral(literal) && !LiteralToDouble(literal)) {
      return Refuse(absl::StrCat("the number ", text::Quote(literal),
                                 " is beyond the range of a double; send it as a string"),
                    error);
    }
    return Add(Number{std::move(literal)});
  }

  bool Add(Value value) {
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (open_.back().is_object) {
      open_.back().members.back().second = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  bool Refuse(std::string why, ErrorCode& error) {
    refusal_ = std::move(why);
    error = boost::json::error::syntax;
    return false;
  }

  std::vector<Container> open_;
  std::string pieces_;
  std::string refusal_;
  Value result_;
};

// Names the likeliest mistake, given that the parser stopped at `offset`.
std::string ExplainSyntax(std::string_view text, size_t offset) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return "the text is UTF-16; save it as UTF-8";
  }
  const std::string_view rest = text.substr(offset);
  const size_t previous = text.substr(0, offset).find_last_not_of(" \t\r\n");
  const char next = rest.empty() ? ' ' : rest.front();
  if ((next == '}' || next == ']') && previous != std::string_view::npos && text[previous] == ',') {
    return "a comma must be followed by another item; remove it";
  }
  if (next == '/' || next == '#') return "JSON has no comments";
  if (next == '\'' || rest.starts_with("“")) return "strings need plain double quotes";
  if (static_cast<unsigned char>(next) < ' ') {
    return "unexpected line break or control character; in a string, write it as an escape";
  }
  if (!text::IsValidUtf8(text)) return "the text is not valid UTF-8";
  return absl::StrCat("unexpected ", text::Quote(text::DropCutCharacter(rest.substr(0, 12))));
}

std::string Explain(ErrorCode error, std::string_view text, size_t offset, int max_depth) {
  using enum boost::json::error;
  if (error == incomplete) return "the text ends before the value is complete";
  if (error == too_deep) return absl::StrCat("nested deeper than ", max_depth, " levels");
  if (error == expected_hex_digit) return "\\u needs four hex digits";
  if (error == illegal_leading_surrogate || error == illegal_trailing_surrogate ||
      error == expected_utf16_escape) {
    return "a \\u escape holds half of a surrogate pair";
  }
  return ExplainSyntax(text, offset);
}

// Columns count characters, as editors do.
absl::Status ErrorAt(std::string_view text, size_t offset, std::string_view problem) {
  const std::string_view before = text.substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto characters = std::ranges::count_if(line, [](char c) { return (c & 0xC0) != 0x80; });
  return absl::InvalidArgumentError(absl::StrCat("line ", std::ranges::count(before, '\n') + 1,
                                                 ", column ", characters + 1, ": ", problem));
}

}  // namespace

absl::StatusOr<Value> Parse(std::string_view text, int max_depth) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.empty()) return ErrorAt(text, 0, "the text is empty");

  boost::json::parse_options options;
  options.max_depth = max_depth;
  options.numbers = boost::json::number_precision::none;
  boost::json::basic_parser<Builder> parser(options);
  ErrorCode error;
  const size_t offset = parser.write_some(/*more=*/false, text.data(), text.size(), error);

  Builder& builder = parser.handler();
  if (!builder.refusal().empty()) return ErrorAt(text, offset, builder.refusal());
  if (error) return ErrorAt(text, offset, Explain(error, text, offset, max_depth));
  if (offset < text.size()) {
    return ErrorAt(text, offset, absl::StrCat("after the value: ", ExplainSyntax(text, offset)));
  }
  return builder.TakeResult();
}

}  // namespace tollbox::json
