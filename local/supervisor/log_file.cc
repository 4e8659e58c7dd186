#include "local/supervisor/log_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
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
    if (entry["level"].Text() != level) continue;
    std::string message = Plain(entry);
    if (!std::ranges::contains(messages, message)) messages.push_back(std::move(message));
  }
  return absl::StrJoin(messages, "\n");
}

bool CopyToEnd(int from, int to) {
  off_t offset = 0;
  ssize_t copied = 1;
  while (copied > 0) copied = sendfile(to, from, &offset, size_t{1} << 30);
  return copied == 0;
}

}  // namespace

absl::StatusOr<LogFile> LogFile::Open(const std::filesystem::path& path) {
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file.valid()) return absl::ErrnoToStatus(errno, "cannot write " + path.string());
  const off_t start = lseek(file.get(), 0, SEEK_END);
  return LogFile(path, std::move(file), start);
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

absl::Status LogFile::Rotate(off_t max_bytes) {
  if (lseek(fd(), 0, SEEK_END) < max_bytes) return absl::OkStatus();
  // The copy is number 0 until it is whole, so that a full disk costs no older file.
  const auto numbered = [&](int number) { return absl::StrCat(path_.native(), ".", number); };
  const UniqueFd copy(open(numbered(0).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!copy.valid() || !CopyToEnd(fd(), copy.get()) || ftruncate(fd(), 0) != 0) {
    const int error = errno;
    unlink(numbered(0).c_str());
    return absl::ErrnoToStatus(error, "cannot rotate " + path_.string());
  }
  start_ = 0;
  for (int number = kOlderFiles; number > 0; --number) {
    // The higher numbers are missing at first.
    static_cast<void>(std::rename(numbered(number - 1).c_str(), numbered(number).c_str()));
  }
  return absl::OkStatus();
}

}  // namespace tollbox::local
