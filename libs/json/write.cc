#include <algorithm>

#include "libs/json/json.h"
#include "libs/json/number.h"
#include "libs/text/text.h"

namespace tollbox::json {
namespace {

enum class Style { kCompact, kPretty, kCanonical };

// UTF-16 orders as UTF-8 does, except that U+E000 to U+FFFF, whose first byte is 0xEE or 0xEF,
// come after the characters that need a surrogate pair.
bool LessAsUtf16(std::string_view left, std::string_view right) {
  const auto rank = [](unsigned char byte) {
    return byte == 0xEE || byte == 0xEF ? byte + 0x100 : byte;
  };
  return std::ranges::lexicographical_compare(left, right, {}, rank, rank);
}

class Writer {
 public:
  static std::string Run(const Value& value, Style style) {
    Writer writer(style);
    writer.WriteValue(value);
    return std::move(writer.out_);
  }

 private:
  explicit Writer(Style style) : style_(style) {}

  void WriteValue(const Value& value) {
    if (const std::string* string = value.AsString()) {
      WriteString(*string);
    } else if (const Number* number = value.AsNumber()) {
      out_ += style_ == Style::kCanonical ? CanonicalLiteral(number->literal) : number->literal;
    } else if (const Object* object = value.AsObject()) {
      WriteObject(*object);
    } else if (const Array* array = value.AsArray()) {
      WriteList('[', *array, ']', [this](const Value& item) { WriteValue(item); });
    } else if (const std::optional<bool> flag = value.AsBool()) {
      out_ += *flag ? "true" : "false";
    } else {
      out_ += "null";
    }
  }

  void WriteObject(const Object& object) {
    // Names are repaired before they are sorted, so that the order is that of what is written.
    using Member = std::pair<std::string, const Value*>;
    std::vector<Member> members;
    members.reserve(object.size());
    for (const auto& [name, value] : object) members.emplace_back(text::ToValidUtf8(name), &value);
    if (style_ == Style::kCanonical) std::ranges::sort(members, LessAsUtf16, &Member::first);
    WriteList('{', members, '}', [this](const Member& member) {
      WriteValidString(member.first);
      out_ += style_ == Style::kPretty ? ": " : ":";
      WriteValue(*member.second);
    });
  }

  void WriteList(char open, const auto& items, char close, const auto& write_item) {
    out_ += open;
    ++depth_;
    for (const auto& item : items) {
      if (&item != &items.front()) out_ += ',';
      BreakLine();
      write_item(item);
    }
    --depth_;
    if (!items.empty()) BreakLine();
    out_ += close;
  }

  void BreakLine() {
    if (style_ != Style::kPretty) return;
    out_ += '\n';
    out_.append(2 * depth_, ' ');
  }

  void WriteString(std::string_view bytes) {
    if (text::IsValidUtf8(bytes)) {
      WriteValidString(bytes);
    } else {
      WriteValidString(text::ToValidUtf8(bytes));
    }
  }

  void WriteValidString(std::string_view string) {
    const auto needs_escape = [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; };
    out_ += '"';
    for (auto rest = string.begin(); rest != string.end();) {
      const auto special = std::find_if(rest, string.end(), needs_escape);
      out_.append(rest, special);
      if (special == string.end()) break;
      WriteEscape(*special);
      rest = special + 1;
    }
    out_ += '"';
  }

  void WriteEscape(char c) {
    constexpr std::string_view kCharacters = "\"\\\b\t\n\f\r";
    constexpr std::string_view kLetters = "\"\\btnfr";
    if (const size_t found = kCharacters.find(c); found != std::string_view::npos) {
      out_ += {'\\', kLetters[found]};
    } else {
      constexpr std::string_view kDigits = "0123456789abcdef";
      out_ += {'\\', 'u', '0', '0', kDigits[c >> 4], kDigits[c & 15]};
    }
  }

  const Style style_;
  size_t depth_ = 0;
  std::string out_;
};

}  // namespace

std::string Write(const Value& value) { return Writer::Run(value, Style::kCompact); }

std::string WritePretty(const Value& value) { return Writer::Run(value, Style::kPretty); }

std::string Canonical(const Value& value) { return Writer::Run(value, Style::kCanonical); }

}  // namespace tollbox::json
