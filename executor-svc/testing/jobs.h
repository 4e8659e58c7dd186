#pragma once

#include <absl/time/time.h>
#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

inline constexpr absl::Duration kPatience = absl::Seconds(60);

// The folder that holds bin, libexec and share.
std::filesystem::path BuildFolder();

// A job with the limits that POST /exec has by default.
job::v1::Job Shell(const std::string& script);
// The same for code in a runtime.
job::v1::Job Code(job::v1::Runtime runtime, const std::string& code);
void AddFile(job::v1::Job& job, const std::string& path, const std::string& content);

// Whether the condition comes to hold within kPatience.
bool Eventually(const std::function<bool()>& condition);

// Every process below this one.
std::vector<pid_t> Descendants(pid_t pid);
// How many of our descendants a signal has stopped.
int64_t FrozenProcesses();
size_t OpenDescriptors();

// A `sleep` of some minutes that can be told from every other on the machine.
class Sleeper {
 public:
  Sleeper();
  std::string command() const { return "sleep " + seconds_; }
  // Those that run now, as the host sees them. It sees none inside gVisor.
  std::vector<pid_t> Find() const;
  // Waits for one.
  pid_t Await() const;

 private:
  std::string seconds_;
};

}  // namespace tollbox::executor
