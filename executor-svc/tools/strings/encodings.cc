#include "executor-svc/tools/strings/encodings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "executor-svc/tools/pure.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools::encodings {
namespace {

std::string WithoutSpace(std::string_view text) {
  std::string compact(text);
  std::erase_if(compact, absl::ascii_isspace);
  return compact;
}

absl::StatusOr<std::string> AsText(std::string bytes) {
  if (text::IsValidUtf8(bytes)) return bytes;
  return Fail("The decoded bytes are not UTF-8 text. Handle binary data in a sandbox.");
}

}  // namespace

absl::StatusOr<std::string> DecodeBase64(std::string_view text) {
  const std::string standard = absl::StrReplaceAll(WithoutSpace(text), {{"-", "+"}, {"_", "/"}});
  std::string bytes;
  if (standard.contains('\0') || !absl::Base64Unescape(standard, &bytes)) {
    return Fail("The input is not valid base64.");
  }
  return AsText(std::move(bytes));
}

absl::StatusOr<std::string> DecodeHex(std::string_view text) {
  std::string bytes;
  if (!absl::HexStringToBytes(absl::StripPrefix(WithoutSpace(text), "0x"), &bytes)) {
    return Fail("The input must be pairs of hex digits.");
  }
  return AsText(std::move(bytes));
}

absl::StatusOr<std::string> DecodeUrl(std::string_view text) {
  const auto escaped = boost::urls::make_pct_string_view(text);
  if (!escaped) return Fail("Each % in the input must be followed by two hex digits.");
  return AsText(escaped->decode());
}

std::string EncodeUrl(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

}  // namespace tollbox::executor::tools::encodings
