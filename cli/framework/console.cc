#include "cli/framework/console.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <unistd.h>

#include <algorithm>
#include <ostream>

#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

// Spells control characters as JSON does, so JSON text keeps its meaning.
std::string Printable(std::string_view bytes) {
  const std::string valid = text::ToValidUtf8(bytes);
  std::string printable;
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<unsigned char>(valid[i]);
    if (byte == 0xc2 && static_cast<unsigned char>(valid[i + 1]) < 0xa0) {
      absl::StrAppendFormat(&printable, "\\u%04x", static_cast<unsigned char>(valid[++i]));
    } else if (absl::ascii_iscntrl(byte) && byte != '\n' && byte != '\t') {
      absl::StrAppendFormat(&printable, "\\u%04x", byte);
    } else {
      printable += valid[i];
    }
  }
  return printable;
}

}  // namespace

void Console::PrintLine(std::ostream& stream, std::string_view text) {
  const std::string line = Printable(absl::StripSuffix(text, "\n")) + "\n";
  progress_.Write(stream,
                  raw_ ? absl::StrReplaceAll("\n[tollbox] " + line, {{"\n", "\r\n"}}) : line);
}

void Console::Relay(std::string_view output, std::string_view errors) {
  progress_.Write(out_, !raw_ && isatty(STDOUT_FILENO) != 0 ? Printable(output) : output);
  progress_.Write(err_, isatty(STDERR_FILENO) != 0 ? Printable(errors) : errors);
}

void Console::Result(const json::Value& data, std::string_view text) {
  has_result_ = true;
  PrintLine(out_, json_ ? json::Write(data) : text);
}

void Console::Note(std::string_view text) { PrintLine(err_, text); }

void Console::Fail(const absl::Status& status) {
  if (json_ && !has_result_) Result(json::Object{{"error", status.message()}}, "");
  Note(absl::StrCat("error: ", status.message()));
}

std::string ShellQuote(std::string_view text) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/._-:").contains(c);
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
}

}  // namespace tollbox::cli
