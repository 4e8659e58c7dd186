#include "executor-svc/tools/strings/unicode.h"

#include <absl/status/status_macros.h>
#include <unicode/brkiter.h>
#include <unicode/normalizer2.h>
#include <unicode/translit.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <memory>

#include "executor-svc/tools/pure.h"

namespace tollbox::executor::tools::unicode {
namespace {

// Marks are put in order by insertion, so a long run of them takes quadratic time.
constexpr int kMaxMarksInARow = 255;
// Finding words takes a dictionary for some scripts, and transliteration is slower still.
constexpr size_t kMaxTitleBytes = 64 << 10;
constexpr size_t kMaxRomanizedBytes = 4096;
constexpr UChar32 kByteOrderMark = 0xFEFF;

// Zero at the end.
UChar32 Take(std::string_view& text) {
  if (text.empty()) return 0;
  size_t size = 0;
  UChar32 c = 0;
  U8_NEXT_OR_FFFD(text, size, text.size(), c);
  text.remove_prefix(size);
  return c;
}

UChar32 Peek(std::string_view text) { return Take(text); }

bool IsSpace(UChar32 c) { return u_isUWhiteSpace(c) || c == kByteOrderMark; }
bool IsMark(UChar32 c) { return (U_GET_GC_MASK(c) & U_GC_M_MASK) != 0; }

// Cuts `text` before the first character that fails `test`, and gives the front.
std::string_view TakeWhile(std::string_view& text, const auto& test) {
  const std::string_view whole = text;
  while (!text.empty() && test(Peek(text))) Take(text);
  return whole.substr(0, whole.size() - text.size());
}

absl::Status CheckMarks(std::string_view text) {
  for (int run = 0; !text.empty();) {
    const UChar32 c = Take(text);
    run = IsMark(c) || u_hasBinaryProperty(c, UCHAR_GRAPHEME_EXTEND) ? run + 1 : 0;
    if (run > kMaxMarksInARow) {
      return Fail("The text has over ", kMaxMarksInARow, " combining marks in a row.");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSize(std::string_view text, size_t most) {
  if (text.size() <= most) return CheckMarks(text);
  return Fail("This operation takes at most ", most, " bytes of text.");
}

absl::Status Broken(UErrorCode error) {
  return absl::InternalError(absl::StrCat("ICU failed: ", u_errorName(error)));
}

std::string ToUtf8(const icu::UnicodeString& text) {
  std::string bytes;
  return text.toUTF8String(bytes);
}

// Only these change a letter's case in their own way. ICU would cache any other name for good.
icu::Locale LocaleFor(std::string_view language) {
  const std::string code = absl::AsciiStrToLower(language.substr(0, language.find_first_of("-_")));
  for (const char* special : {"az", "el", "hy", "lt", "nl", "tr"}) {
    if (code == special) return {special};
  }
  return icu::Locale::getRoot();
}

}  // namespace

absl::StatusOr<std::string> ChangeCase(std::string_view text, Case wanted,
                                       std::string_view language) {
  ABSL_RETURN_IF_ERROR(CheckSize(text, wanted == Case::kTitle ? kMaxTitleBytes : SIZE_MAX));
  const icu::Locale locale = LocaleFor(language);
  icu::UnicodeString wide = icu::UnicodeString::fromUTF8(text);
  if (wanted == Case::kTitle) return ToUtf8(wide.toTitle(nullptr, locale));
  return ToUtf8(wanted == Case::kUpper ? wide.toUpper(locale) : wide.toLower(locale));
}

absl::StatusOr<std::string> Normalize(std::string_view text, std::string_view form) {
  ABSL_RETURN_IF_ERROR(CheckMarks(text));
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer =
      icu::Normalizer2::getInstance(nullptr, form.contains('K') ? "nfkc" : "nfc",
                                    form.ends_with('D') ? UNORM2_DECOMPOSE : UNORM2_COMPOSE, error);
  if (U_FAILURE(error)) return Broken(error);
  const icu::UnicodeString normal =
      normalizer->normalize(icu::UnicodeString::fromUTF8(text), error);
  if (U_FAILURE(error)) return Broken(error);
  return ToUtf8(normal);
}

absl::StatusOr<std::string> Romanize(std::string_view text) {
  ABSL_RETURN_IF_ERROR(CheckSize(text, kMaxRomanizedBytes));
  UErrorCode error = U_ZERO_ERROR;
  thread_local const std::unique_ptr<icu::Transliterator> to_latin(
      icu::Transliterator::createInstance("NFKC; Any-Latin; Latin-ASCII", UTRANS_FORWARD, error));
  if (to_latin == nullptr) return Broken(error);
  icu::UnicodeString wide = icu::UnicodeString::fromUTF8(text);
  to_latin->transliterate(wide);
  return ToUtf8(wide);
}

absl::StatusOr<std::vector<std::string_view>> Characters(std::string_view text) {
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUTextPointer source(
      utext_openUTF8(nullptr, text.data(), static_cast<int64_t>(text.size()), &error));
  const std::unique_ptr<icu::BreakIterator> breaks(
      icu::BreakIterator::createCharacterInstance(icu::Locale::getRoot(), error));
  if (U_SUCCESS(error)) breaks->setText(source.getAlias(), error);
  if (U_FAILURE(error)) return Broken(error);
  std::vector<std::string_view> characters;
  for (int32_t start = 0, end = breaks->next(); end != icu::BreakIterator::DONE;
       start = end, end = breaks->next()) {
    characters.push_back(text.substr(start, end - start));
  }
  return characters;
}

std::string_view TrimStart(std::string_view text) {
  TakeWhile(text, IsSpace);
  return text;
}

std::string_view TrimEnd(std::string_view text) {
  size_t kept = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (!IsSpace(Take(rest))) kept = text.size() - rest.size();
  }
  return text.substr(0, kept);
}

std::vector<std::string_view> SplitAtSpace(std::string_view text) {
  std::vector<std::string_view> parts;
  for (text = TrimStart(text); !text.empty(); text = TrimStart(text)) {
    parts.push_back(TakeWhile(text, [](UChar32 c) { return !IsSpace(c); }));
  }
  return parts;
}

std::vector<std::string_view> NameParts(std::string_view text) {
  std::vector<std::string_view> parts;
  UChar32 previous = ' ';
  while (!text.empty()) {
    const char* start = text.data();
    const UChar32 c = Take(text);
    if (u_isalnum(c)) {
      TakeWhile(text, IsMark);
      const bool turns = u_isupper(c) && (!u_isupper(previous) || u_islower(Peek(text)));
      if (u_isalnum(previous) && !turns) {
        start = parts.back().data();
        parts.pop_back();
      }
      parts.emplace_back(start, text.data());
    }
    previous = c;
  }
  return parts;
}

}  // namespace tollbox::executor::tools::unicode
