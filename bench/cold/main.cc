// Usage: cold-start PLAN
// Starts a program again and again, and prints as JSON how long each run took and what it wrote.
// Node would add milliseconds of its own to each start.
//
// PLAN is {argv, environment, millis, atOnce, intervalMillis, confined}. An argument "{id}" becomes
// a name of the run's own. A confined run has a new cgroup, and the executor's seccomp filter at
// descriptor 3.

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <future>
#include <iostream>
#include <thread>

#include "common/files/files.h"
#include "common/process/child.h"
#include "executor-svc/launchers/cgroups/tree.h"
#include "executor-svc/launchers/namespaces/seccomp_filter.h"
#include "libs/json/json.h"

namespace tollbox::bench {
namespace {

namespace cgroups = executor::cgroups;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr int kFilterDescriptor = 3;
// Those of a job of POST /exec.
constexpr executor::Resources kLimits = {.memory_bytes = 512 << 20, .tasks = 128};

std::vector<std::string> Strings(const json::Value& list) {
  std::vector<std::string> strings;
  if (const json::Array* items = list.AsArray()) {
    for (const json::Value& item : *items) strings.emplace_back(item.Text());
  }
  return strings;
}

int64_t MicrosSince(Clock::time_point start) {
  return std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start).count();
}

absl::StatusOr<UniqueFd> MemoryFile(std::string_view content = "") {
  UniqueFd file(memfd_create("cold-start", MFD_CLOEXEC));
  if (!file.valid() ||
      pwrite(file.get(), content.data(), content.size(), 0) != std::ssize(content)) {
    return absl::ErrnoToStatus(errno, "cannot make a file in memory");
  }
  return file;
}

class Starter {
 public:
  explicit Starter(const json::Value& plan)
      : command_{.argv = Strings(plan["argv"]),
                 .environment = Strings(plan["environment"]),
                 .parent_death_signal = SIGKILL} {}

  absl::Status Confine() {
    ABSL_ASSIGN_OR_RETURN(filter_, executor::CompileSeccompFilter());
    absl::StatusOr<std::unique_ptr<cgroups::Tree>> tree = cgroups::Tree::Create();
    // In local mode the executor goes on without them too.
    if (!tree.ok()) std::cerr << "The baseline has no cgroup: " << tree.status().message() << '\n';
    tree_ = std::move(tree).value_or(nullptr);
    return absl::OkStatus();
  }

  // Runs it at least once, and then until `end`.
  absl::StatusOr<json::Array> Repeat(Clock::time_point end, milliseconds interval) {
    json::Array runs;
    for (Clock::time_point due = Clock::now(); runs.empty() || due < end;) {
      ABSL_ASSIGN_OR_RETURN(runs.emplace_back(), RunOnce());
      due = std::max(due + interval, Clock::now());
      std::this_thread::sleep_until(due);
    }
    return runs;
  }

 private:
  // The time covers making the cgroup, but not removing it.
  absl::StatusOr<json::Value> RunOnce() {
    process::Command command = command_;
    std::ranges::replace(command.argv, std::string("{id}"), absl::StrCat("run-", started_++));
    ABSL_ASSIGN_OR_RETURN(const UniqueFd output, MemoryFile());
    ABSL_ASSIGN_OR_RETURN(const UniqueFd filter, MemoryFile(filter_));
    command.descriptors = {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, output.get()}};
    if (!filter_.empty()) command.descriptors[kFilterDescriptor] = filter.get();

    const Clock::time_point start = Clock::now();
    std::unique_ptr<cgroups::Group> group;
    std::vector<UniqueFd> memberships;
    if (tree_) {
      ABSL_ASSIGN_OR_RETURN(group, tree_->NewGroup(kLimits));
      ABSL_ASSIGN_OR_RETURN(memberships, group->OpenMembershipFiles());
    }
    for (const UniqueFd& file : memberships) command.cgroups.push_back(file.get());
    ABSL_ASSIGN_OR_RETURN(process::Child child, process::Child::Start(command));
    const process::Exit exit = child.Wait();
    const int64_t micros = MicrosSince(start);

    ABSL_ASSIGN_OR_RETURN(const std::string written,
                          files::Read(absl::StrCat("/proc/self/fd/", output.get())));
    return json::Object{{"micros", micros}, {"exitCode", exit.code}, {"output", written}};
  }

  const process::Command command_;
  std::string filter_;
  std::unique_ptr<cgroups::Tree> tree_;
  std::atomic<int> started_ = 0;
};

absl::StatusOr<json::Value> Follow(std::string_view plan_text) {
  ABSL_ASSIGN_OR_RETURN(const json::Value plan, json::Parse(plan_text));
  if (Strings(plan["argv"]).empty()) return absl::InvalidArgumentError("the plan has no argv");
  Starter starter(plan);
  if (plan["confined"].AsBool().value_or(false)) ABSL_RETURN_IF_ERROR(starter.Confine());

  const Clock::time_point start = Clock::now();
  const Clock::time_point end = start + milliseconds(plan["millis"].AsInteger().value_or(0));
  const milliseconds interval(plan["intervalMillis"].AsInteger().value_or(0));
  std::vector<std::future<absl::StatusOr<json::Array>>> lanes(
      std::max<int64_t>(plan["atOnce"].AsInteger().value_or(1), 1));
  for (auto& lane : lanes) {
    lane = std::async(std::launch::async, [&] { return starter.Repeat(end, interval); });
  }
  json::Array runs;
  for (auto& lane : lanes) {
    ABSL_ASSIGN_OR_RETURN(const json::Array more, lane.get());
    runs.insert(runs.end(), more.begin(), more.end());
  }
  return json::Object{{"micros", MicrosSince(start)}, {"runs", std::move(runs)}};
}

}  // namespace
}  // namespace tollbox::bench

int main(int argc, char** argv) {
  const auto report = tollbox::bench::Follow(argc == 2 ? argv[1] : "{}");
  if (!report.ok()) {
    std::cerr << "cold-start: " << report.status().message() << '\n';
    return 1;
  }
  std::cout << tollbox::json::Write(*report) << '\n';
  return 0;
}
