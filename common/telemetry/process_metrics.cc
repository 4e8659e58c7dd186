#include "common/telemetry/process_metrics.h"

#include <absl/time/clock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tollbox::telemetry {
namespace {

using prometheus::MetricType;

prometheus::MetricFamily Family(const char* name, const char* help, MetricType type, double value) {
  prometheus::ClientMetric metric;
  metric.counter.value = metric.gauge.value = value;
  return {.name = name, .help = help, .type = type, .metric = {metric}};
}

double CpuSeconds() {
  timespec spent{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &spent);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(spent));
}

double ResidentBytes() {
  double all_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

double MaxDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<double>(limit.rlim_cur);
}

double OpenDescriptors() {
  std::error_code error;
  double count = 0;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    ++count;
  }
  // Looking takes one too.
  return error == std::errc::too_many_files_open ? MaxDescriptors() : count;
}

}  // namespace

ProcessMetrics::ProcessMetrics()
    : start_time_(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch())) {}

std::vector<prometheus::MetricFamily> ProcessMetrics::Collect() const {
  return {
      Family("process_cpu_seconds_total", "Processor time used.", MetricType::Counter,
             CpuSeconds()),
      Family("process_resident_memory_bytes", "Memory in use.", MetricType::Gauge, ResidentBytes()),
      Family("process_open_fds", "Open descriptors.", MetricType::Gauge, OpenDescriptors()),
      Family("process_max_fds", "The limit on descriptors.", MetricType::Gauge, MaxDescriptors()),
      Family("process_start_time_seconds", "When it started, in Unix time.", MetricType::Gauge,
             start_time_),
  };
}

}  // namespace tollbox::telemetry
