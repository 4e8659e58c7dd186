#include "libs/json/locate.h"

#include <algorithm>

namespace tollbox::json {
namespace {

// Walks a value and its text in step. The text is known to be valid.
class Walker {
 public:
  Walker(std::string_view text, const Value& part) : text_(text), part_(part) {
    if (text.starts_with("\xEF\xBB\xBF")) offset_ = 3;
  }

  bool Find(const Value& value, bool is_member) {
    SkipPunctuation();
    if (&value == &part_) return true;
    if (is_member) SkipToken();
    SkipToken();
    if (const Object* object = value.AsObject()) {
      return std::ranges::any_of(*object, [&](const auto& it) { return Find(it.second, true); });
    }
    const Array* array = value.AsArray();
    return array && std::ranges::any_of(*array, [&](const Value& it) { return Find(it, false); });
  }

  int Line() const {
    return 1 + static_cast<int>(std::ranges::count(text_.substr(0, offset_), '\n'));
  }

 private:
  static constexpr std::string_view kPunctuation = " \t\r\n,:]}";

  void SkipPunctuation() { offset_ = text_.find_first_not_of(kPunctuation, offset_); }

  // A string, another literal or an opening bracket.
  void SkipToken() {
    SkipPunctuation();
    const char first = text_[offset_++];
    if (first == '"') {
      while (text_[offset_] != '"') offset_ += text_[offset_] == '\\' ? 2 : 1;
      ++offset_;
    } else if (first != '{' && first != '[') {
      offset_ = text_.find_first_of(kPunctuation, offset_);
    }
  }

  const std::string_view text_;
  const Value& part_;
  size_t offset_ = 0;
};

}  // namespace

int LineOf(std::string_view text, const Value& root, const Value& part) {
  Walker walker(text, part);
  return walker.Find(root, /*is_member=*/false) ? walker.Line() : 0;
}

}  // namespace tollbox::json
