#include "executor-svc/launchers/bubblewrap/process_watch.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <vector>

#include "common/files/files.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;

struct Process {
  fs::path folder;
  // Its own, and those of the children that it has waited for.
  int64_t cpu_ticks = 0;
  int64_t threads = 0;
  int64_t resident_bytes = 0;
};

// A process that has just ended reads as zeros.
Process ReadProcess(const fs::path& folder) {
  const std::string stat = files::Read(folder / "stat").value_or("");
  // The second field is the process's name in brackets, which may hold anything.
  const std::vector<std::string_view> rest =
      absl::StrSplit(std::string_view(stat).substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  // Numbered as in proc_pid_stat(5).
  const auto field = [&](size_t number) {
    int64_t value = 0;
    return number - 3 < rest.size() && absl::SimpleAtoi(rest[number - 3], &value) ? value : 0;
  };
  return {.folder = folder,
          .cpu_ticks = field(14) + field(15) + field(16) + field(17),
          .threads = field(20),
          .resident_bytes = field(24) * sysconf(_SC_PAGESIZE)};
}

// Slower than the resident size, but a page that several processes share counts once.
int64_t ProportionalBytes(const Process& process) {
  const std::string sums = files::Read(process.folder / "smaps_rollup").value_or("");
  const std::vector<std::string_view> words =
      absl::StrSplit(sums, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  const auto label = std::ranges::find(words, "Pss:");
  int64_t kibibytes = 0;
  if (words.end() - label >= 2 && absl::SimpleAtoi(label[1], &kibibytes)) return kibibytes << 10;
  return ReadProcess(process.folder).resident_bytes;
}

// Gives an invalid descriptor if no process in `proc` has it open.
UniqueFd OpenMemoryFile(const fs::path& proc, std::string_view name) {
  const std::string wanted = absl::StrCat("/memfd:", name, " (deleted)");
  std::error_code error, gone;
  for (fs::directory_iterator process(proc, error), end; process != end; process.increment(error)) {
    for (fs::directory_iterator file(process->path() / "fd", gone); file != end;
         file.increment(gone)) {
      if (fs::read_symlink(file->path(), gone) != wanted) continue;
      return UniqueFd(open(file->path().c_str(), O_PATH | O_CLOEXEC));
    }
  }
  return {};
}

int64_t BytesIn(const std::vector<UniqueFd>& file_systems) {
  int64_t sum = 0;
  for (const UniqueFd& folder : file_systems) {
    struct statfs info{};
    if (fstatfs(folder.get(), &info) != 0 || info.f_type != TMPFS_MAGIC) continue;
    sum += static_cast<int64_t>(info.f_blocks - info.f_bfree) * info.f_frsize;
  }
  return sum;
}

template <typename Measure>
int64_t Sum(const std::vector<Process>& processes, Measure measure) {
  int64_t sum = 0;
  for (const Process& process : processes) sum += std::invoke(measure, process);
  return sum;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ProcessWatch>> ProcessWatch::Open(pid_t init,
                                                                 const Resources& limits,
                                                                 std::string_view memory_file) {
  const std::string path = absl::StrCat("/proc/", init, "/root/proc");
  UniqueFd proc(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!proc.valid()) return absl::ErrnoToStatus(errno, "cannot open the sandbox's /proc");
  std::unique_ptr<ProcessWatch> watch(new ProcessWatch(std::move(proc), limits));
  if (memory_file.empty()) {
    for (const char* folder : guest::kScratchFolders) {
      const std::string inside = absl::StrCat("/proc/", init, "/root", folder);
      UniqueFd opened(open(inside.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
      if (!opened.valid()) return absl::ErrnoToStatus(errno, "cannot open the sandbox's folders");
      watch->scratch_folders_.push_back(std::move(opened));
    }
    return watch;
  }
  watch->memory_file_ = OpenMemoryFile(path, memory_file);
  if (watch->memory_file_.valid()) return watch;
  return absl::NotFoundError("its memory cannot be measured without cgroups");
}

absl::StatusOr<Usage> ProcessWatch::Measure() {
  std::vector<Process> processes;
  std::error_code error;
  for (fs::directory_iterator entry(absl::StrCat("/proc/self/fd/", proc_.get()), error), end;
       entry != end; entry.increment(error)) {
    if (absl::ascii_isdigit(entry->path().filename().native()[0])) {
      processes.push_back(ReadProcess(entry->path()));
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list the sandbox's processes");

  const absl::Duration cpu_time =
      absl::Seconds(Sum(processes, &Process::cpu_ticks)) / sysconf(_SC_CLK_TCK);
  usage_.cpu_time = std::max(usage_.cpu_time, cpu_time);
  const int64_t room = limits_.memory_bytes - BytesIn(scratch_folders_);
  struct stat file{};
  const bool over_memory =
      (Sum(processes, &Process::resident_bytes) > room &&
       Sum(processes, ProportionalBytes) > room) ||
      (fstat(memory_file_.get(), &file) == 0 && file.st_blocks * S_BLKSIZE > limits_.memory_bytes);
  if (over_memory) ++usage_.memory_events;
  if (Sum(processes, &Process::threads) > limits_.tasks) ++usage_.task_events;
  usage_.must_sample = true;
  usage_.memory_enforced = false;
  return usage_;
}

}  // namespace tollbox::executor
