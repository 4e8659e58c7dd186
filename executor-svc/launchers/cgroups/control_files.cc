#include "executor-svc/launchers/cgroups/control_files.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "common/files/files.h"
#include "common/files/unique_fd.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor::cgroups {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kDestroyTimeout = absl::Seconds(10);

void KillMembers(const fs::path& group) {
  for (const pid_t pid : Members(group)) {
    const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    // Asked again, as the id may have passed to a stranger before it was opened.
    if (std::ranges::contains(Members(group), pid)) {
      syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
    }
  }
}

}  // namespace

absl::Status Write(const fs::path& file, std::string_view value) {
  const UniqueFd fd(open(file.c_str(), O_WRONLY | O_CLOEXEC));
  if (fd.valid() && write(fd.get(), value.data(), value.size()) >= 0) return absl::OkStatus();
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", value, " to ", file.string()));
}

absl::StatusOr<int64_t> ReadNumber(const fs::path& file, std::string_view key) {
  return Counter(file, key).Read();
}

absl::StatusOr<int64_t> Counter::Read() {
  if (!file_.valid()) file_ = UniqueFd(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> text;
  const ssize_t size = file_.valid() ? pread(file_.get(), text.data(), text.size(), 0) : -1;
  if (const int error = errno; size < 0) {
    return absl::ErrnoToStatus(error, "cannot read " + path_.string());
  }
  for (std::string_view line : absl::StrSplit(std::string_view(text.data(), size), '\n')) {
    int64_t number = 0;
    if (absl::ConsumePrefix(&line, key_) && absl::SimpleAtoi(line, &number)) return number;
  }
  return absl::InternalError(absl::StrCat(path_.string(), " has no number ", key_));
}

std::vector<pid_t> Members(const fs::path& group) {
  const std::string text = files::Read(group / "cgroup.procs").value_or("");
  std::vector<pid_t> members;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (pid_t pid = 0; absl::SimpleAtoi(line, &pid) && pid > 0) members.push_back(pid);
  }
  return members;
}

std::vector<fs::path> Children(const fs::path& group) {
  std::vector<fs::path> children;
  std::error_code error, vanished;
  for (fs::directory_iterator entry(group, error), end; entry != end; entry.increment(error)) {
    if (entry->is_directory(vanished)) children.push_back(entry->path());
  }
  return children;
}

absl::Status Destroy(const fs::path& group) {
  for (const Stopwatch waited; rmdir(group.c_str()) != 0 && errno != ENOENT;) {
    if (const int error = errno; error != EBUSY || waited.Elapsed() > kDestroyTimeout) {
      return absl::ErrnoToStatus(error, "cannot remove " + group.string());
    }
    for (const fs::path& child : Children(group)) ABSL_RETURN_IF_ERROR(Destroy(child));
    KillMembers(group);
    absl::SleepFor(absl::Milliseconds(2));
  }
  return absl::OkStatus();
}

}  // namespace tollbox::executor::cgroups
