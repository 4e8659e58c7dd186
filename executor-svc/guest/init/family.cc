#include "executor-svc/guest/init/family.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ranges>
#include <string>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/init/control.h"

namespace tollbox::executor::guest {
namespace {

void Report(int report, int wait_status) {
  [[maybe_unused]] const ssize_t written = write(report, &wait_status, sizeof wait_status);
}

// The fields of /proc/PID/stat that follow the name, which may hold anything.
std::vector<std::string> ReadStat(const std::string& process) {
  const UniqueFd file(open(("/proc/" + process + "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(1024, '\0');
  text.resize(std::max<ssize_t>(read(file.get(), text.data(), text.size()), 0));
  const size_t name_end = text.rfind(") ");
  if (name_end == std::string::npos) return {};
  return text.substr(name_end + 2) | std::views::split(' ') |
         std::ranges::to<std::vector<std::string>>();
}

}  // namespace

void ForkUnderKeeper(int report) {
  const pid_t first = setsid() >= 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ? fork() : -1;
  if (first == 0) return;
  if (first < 0) {
    dprintf(STDERR_FILENO, "tollbox: cannot start the command: %s\n", strerror(errno));
    _exit(126);
  }
  // Or the keeper would hold other commands' streams and connections open.
  if (dup2(report, STDIN_FILENO) < 0 || !CloseFrom(STDIN_FILENO + 1)) {
    kill(first, SIGKILL);
    _exit(126);
  }
  int status = 0;
  for (pid_t child = 0; (child = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0;) {
    if (child == first) Report(STDIN_FILENO, status);
  }
  _exit(0);
}

Census::Census() {
  DIR* const proc = opendir("/proc");
  if (proc == nullptr) return;
  while (const dirent* entry = readdir(proc)) {
    const std::optional<uint32_t> id = ParseNumber(entry->d_name);
    if (!id) continue;
    const std::vector<std::string> stat = ReadStat(entry->d_name);
    // Numbered as in proc_pid_stat(5).
    const auto field = [&](size_t number) {
      return number - 3 < stat.size() ? ParseNumber(stat[number - 3]).value_or(0) : 0;
    };
    processes_.push_back({.id = static_cast<pid_t>(*id),
                          .parent = static_cast<pid_t>(field(4)),
                          .group = static_cast<pid_t>(field(5)),
                          .threads = field(20)});
  }
  closedir(proc);
}

std::vector<Census::Process> Census::FamilyOf(pid_t keeper) const {
  std::vector<Process> family;
  const auto add_children = [&](pid_t parent) {
    for (const Process& process : processes_) {
      if (process.parent == parent && process.id != keeper) family.push_back(process);
    }
  };
  add_children(keeper);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is walked.
  for (size_t next = 0; next < family.size(); ++next) add_children(family[next].id);
  return family;
}

void Census::KillFamily(pid_t keeper) const {
  for (const Process& process : FamilyOf(keeper)) {
    // A group dies at one stroke, so it cannot outrun us by forking.
    if (process.group > 1 && process.group != keeper) kill(-process.group, SIGKILL);
    kill(process.id, SIGKILL);
  }
  // One of them may have stopped it.
  kill(keeper, SIGCONT);
}

uint32_t Census::CountFamily(pid_t keeper) const {
  uint32_t tasks = 0;
  for (const Process& process : FamilyOf(keeper)) tasks += process.threads;
  return tasks;
}

}  // namespace tollbox::executor::guest
