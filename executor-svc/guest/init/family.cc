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

// How long SuspendAll waits for processes to stop, or to stop forking.
constexpr int kSuspendRounds = 100;
constexpr useconds_t kSuspendRoundMicroseconds = 2000;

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

void Keep(const std::function<pid_t()>& start, int report) {
  const pid_t first = setsid() >= 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ? start() : -1;
  if (first < 0) {
    dprintf(STDERR_FILENO, "tollbox: cannot start the command: %s\n", strerror(errno));
    _exit(126);
  }
  // Or the keeper would hold other commands' streams and connections open.
  if (dup2(report, STDIN_FILENO) < 0 || !CloseFrom(STDIN_FILENO + 1)) {
    kill(first, SIGKILL);
    _exit(126);
  }
  // Every signal is blocked, as in the init.
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGRTMIN);
  for (bool first_lives = true;;) {
    int status = 0;
    const pid_t child = waitpid(-1, &status, WNOHANG | __WALL);
    if (child < 0) _exit(0);
    if (child == first) {
      first_lives = false;
      Report(STDIN_FILENO, status);
    }
    siginfo_t order{};
    if (child > 0 || sigwaitinfo(&awaited, &order) != SIGRTMIN || !first_lives) continue;
    // It may not have made its group yet.
    if (kill(-first, order.si_value.sival_int) != 0) kill(first, order.si_value.sival_int);
  }
}

void SignalThroughKeeper(pid_t keeper, int signal) {
  sigqueue(keeper, SIGRTMIN, {.sival_int = signal});
}

bool HasChildren() {
  siginfo_t child{};
  return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD;
}

std::vector<pid_t> SuspendAll() {
  std::vector<pid_t> suspended;
  for (int round = 0; round < kSuspendRounds; ++round) {
    const std::vector<pid_t> running = Census().RunningIn(getpid());
    if (running.empty()) break;
    for (const pid_t process : running) {
      kill(process, SIGSTOP);
      if (!std::ranges::contains(suspended, process)) suspended.push_back(process);
    }
    usleep(kSuspendRoundMicroseconds);
  }
  return suspended;
}

void ContinueAll(const std::vector<pid_t>& suspended) {
  for (const pid_t process : suspended | std::views::reverse) kill(process, SIGCONT);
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
                          .threads = field(20),
                          .running = !stat.empty() && stat[0].find_first_of("TtZX") != 0});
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

void Census::SignalFamily(pid_t keeper, int signal) const {
  for (const Process& process : FamilyOf(keeper)) kill(process.id, signal);
}

uint32_t Census::CountFamily(pid_t keeper) const {
  uint32_t tasks = 0;
  for (const Process& process : FamilyOf(keeper)) tasks += process.threads;
  return tasks;
}

std::vector<pid_t> Census::RunningIn(pid_t keeper) const {
  std::vector<pid_t> running;
  for (const Process& process : FamilyOf(keeper)) {
    if (process.running) running.push_back(process.id);
  }
  return running;
}

}  // namespace tollbox::executor::guest
