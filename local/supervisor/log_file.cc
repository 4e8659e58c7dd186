#include "local/supervisor/log_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "libs/json/json.h"

namespace tollbox::local {
namespace {

constexpr off_t kTailBytes = 64 << 10;
constexpr ptrdiff_t kLastLines = 8;

std::vector<std::string_view> Lines(std::string_view text) {
  return absl::StrSplit(text, '\n', absl::SkipWhitespace());
}

std::string Plain(const json::Value& entry) {
  std::string text(entry["message"].Text());
  for (const auto& [name, value] : *entry.AsObject()) {
    if (name == "time" || name == "level" || name == "service" || name == "message") continue;
    absl::StrAppend(&text, " ", name, "=", json::Write(value));
  }
  return text;
}

std::string AtLevel(std::string_view text, std::string_view level) {
  std::vector<std::string> messages;
  for (const std::string_view line : Lines(text)) {
    const json::Value entry = json::Parse(line).value_or(nullptr);
    if (entry["level"].Text() == level) messages.push_back(Plain(entry));
  }
  return absl::StrJoin(messages, "\n");
}

}  // namespace

absl::StatusOr<LogFile> LogFile::Open(const std::filesystem::path& path) {
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file.valid()) return absl::ErrnoToStatus(errno, "cannot write " + path.string());
  const off_t start = lseek(file.get(), 0, SEEK_END);
  return LogFile(std::move(file), start);
}

std::string LogFile::Tail() const {
  const off_t from = std::max(start_, lseek(fd(), 0, SEEK_END) - kTailBytes);
  std::string text(kTailBytes, '\0');
  text.resize(std::max<ssize_t>(0, pread(fd(), text.data(), text.size(), from)));
  return text;
}

std::string LogFile::LastWords() const {
  const std::string tail = Tail();
  if (std::string errors = AtLevel(tail, "error"); !errors.empty()) return errors;
  const std::vector<std::string_view> lines = Lines(tail);
  return absl::StrJoin(lines.end() - std::min(kLastLines, std::ssize(lines)), lines.end(), "\n");
}

std::string LogFile::Warnings() const { return AtLevel(Tail(), "warning"); }

}  // namespace tollbox::local
