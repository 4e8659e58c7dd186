#include "common/telemetry/log.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <climits>
#include <cstdio>

#include "common/async/cork.h"

namespace tollbox::log {
namespace {

std::string service_name;
// This thread's lines that wait for its Cork to end.
thread_local std::string unwritten;

void Flush() {
  // There is nowhere to report a failure to log.
  static_cast<void>(std::fwrite(unwritten.data(), 1, unwritten.size(), stderr));
  unwritten.clear();
}

// Everything but printable ASCII is escaped, so no text can forge a line or steer a terminal.
std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  const auto* const bytes = reinterpret_cast<const uint8_t*>(text.data());
  for (size_t i = 0; i < text.size();) {
    UChar32 character = 0;
    U8_NEXT_OR_FFFD(bytes, i, text.size(), character);
    if (character == '"' || character == '\\') quoted += '\\';
    if (character > 0xffff) {
      absl::StrAppendFormat(&quoted, "\\u%04x\\u%04x", U16_LEAD(character), U16_TRAIL(character));
    } else if (character < 0x20 || character > 0x7e) {
      absl::StrAppendFormat(&quoted, "\\u%04x", character);
    } else {
      quoted += static_cast<char>(character);
    }
  }
  return quoted += '"';
}

void Write(std::string_view level, std::string_view message, std::initializer_list<Field> fields) {
  std::string line = absl::StrCat(
      R"({"time":")", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
      R"(","level":")", level, R"(","service":)", Quote(service_name), R"(,"message":)",
      Quote(message));
  for (const Field& field : fields) absl::StrAppend(&line, ",", field.json());
  line += "}\n";
  // A longer write to a pipe may be mixed with another process's.
  if (unwritten.size() + line.size() > PIPE_BUF) Flush();
  const bool is_first = unwritten.empty();
  unwritten += line;
  if (level != "info") Flush();
  if (is_first) Cork::Defer(Flush);
}

}  // namespace

Field::Field(std::string_view name, std::string_view text) : Field(name, Literal{Quote(text)}) {}

Field::Field(std::string_view name, const absl::Status& status)
    : Field(name, status.ToString(absl::StatusToStringMode::kWithNoExtraData)) {}

Field::Field(std::string_view name, const Literal& literal)
    : json_(absl::StrCat(Quote(name), ":", literal.text)) {}

void SetService(std::string_view name) { service_name = name; }

void Info(std::string_view message, std::initializer_list<Field> fields) {
  Write("info", message, fields);
}

void Warning(std::string_view message, std::initializer_list<Field> fields) {
  Write("warning", message, fields);
}

void Error(std::string_view message, std::initializer_list<Field> fields) {
  Write("error", message, fields);
}

}  // namespace tollbox::log
