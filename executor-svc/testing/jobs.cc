#include "executor-svc/testing/jobs.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <stdexcept>

#include "common/files/files.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor {

std::filesystem::path BuildFolder() { return files::ProgramFolder().parent_path(); }

job::v1::Job Shell(const std::string& script) {
  job::v1::Job job;
  job.set_operation("exec");
  for (const char* word : {"bash", "-c", script.c_str()}) job.mutable_command()->add_argv(word);
  job.mutable_command()->set_working_directory("/workspace");
  job::v1::Limits& limits = *job.mutable_limits();
  // On an emulated processor, gVisor needs most of 30 seconds to start Python.
  const int64_t seconds = getenv("TOLLBOX_TEST_SLOW_MACHINE") != nullptr ? 300 : 30;
  limits.mutable_wall_time()->set_seconds(seconds);
  limits.mutable_cpu_time()->set_seconds(2 * seconds);
  limits.set_memory_bytes(512 << 20);
  limits.set_processes(128);
  limits.set_disk_bytes(256 << 20);
  limits.set_kept_output_bytes(1 << 20);
  limits.set_output_bytes(16 << 20);
  limits.set_artifact_bytes(1 << 20);
  return job;
}

job::v1::Job Code(job::v1::Runtime runtime, const std::string& code) {
  job::v1::Job job = Shell("");
  job.mutable_command()->clear_argv();
  job.mutable_command()->set_runtime(runtime);
  job.mutable_command()->set_code(code);
  return job;
}

void AddFile(job::v1::Job& job, const std::string& path, const std::string& content) {
  job::v1::File& file = *job.mutable_command()->add_files();
  file.set_path(path);
  file.set_content(content);
}

bool Eventually(const std::function<bool()>& condition) {
  for (const Stopwatch waited; !condition(); absl::SleepFor(absl::Milliseconds(5))) {
    if (waited.Elapsed() > kPatience) return false;
  }
  return true;
}

std::vector<pid_t> Descendants(pid_t pid) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t child = 0;
    if (!absl::SimpleAtoi(entry.path().filename().native(), &child)) continue;
    const std::string status = files::Read(entry.path() / "status").value_or("");
    if (const size_t at = status.find("\nPPid:"); at != std::string::npos) {
      children.emplace(std::stoi(status.substr(at + 6)), child);
    }
  }
  std::vector<pid_t> found = {pid};
  for (size_t i = 0; i < found.size(); ++i) {
    for (auto [one, end] = children.equal_range(found[i]); one != end; ++one)
      found.push_back(one->second);
  }
  return {found.begin() + 1, found.end()};
}

int64_t FrozenProcesses() {
  return std::ranges::count_if(Descendants(getpid()), [](pid_t pid) {
    const std::string status = files::Read(absl::StrCat("/proc/", pid, "/status")).value_or("");
    return status.contains("\nState:\tT");
  });
}

size_t OpenDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

Sleeper::Sleeper() : seconds_(absl::StrCat("300.", getpid(), std::random_device()())) {}

std::vector<pid_t> Sleeper::Find() const {
  const std::string wanted = std::string("sleep") + '\0' + seconds_ + '\0';
  std::vector<pid_t> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(entry.path().filename().native(), &pid) &&
        files::Read(entry.path() / "cmdline").value_or("") == wanted) {
      found.push_back(pid);
    }
  }
  return found;
}

pid_t Sleeper::Await() const {
  std::vector<pid_t> found;
  if (!Eventually([&] { return !(found = Find()).empty(); })) {
    throw std::runtime_error("the job never started");
  }
  return found.front();
}

}  // namespace tollbox::executor
