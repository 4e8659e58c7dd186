#include "executor-svc/launchers/gvisor/platform.h"

#include <absl/strings/str_split.h>

#include <set>

#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

std::set<std::string_view> ProcessorFlags(std::string_view cpuinfo) {
  for (const std::string_view line : absl::StrSplit(cpuinfo, '\n')) {
    if (line.starts_with("flags")) return absl::StrSplit(line, ' ');
  }
  return {};
}

}  // namespace

GvisorPlatform ChooseGvisorPlatform(std::string_view cpuinfo,
                                    absl::FunctionRef<absl::Status()> try_kvm) {
  const std::set<std::string_view> flags = ProcessorFlags(cpuinfo);
  if (flags.contains("hypervisor") || !(flags.contains("vmx") || flags.contains("svm"))) {
    return GvisorPlatform::kSystrap;
  }
  if (const absl::Status trial = try_kvm(); !trial.ok()) {
    log::Info(
        "gVisor does without KVM, for which the sandboxes' user must be able to open /dev/kvm",
        {{"cause", trial.message()}});
    return GvisorPlatform::kSystrap;
  }
  log::Info("gVisor uses KVM");
  return GvisorPlatform::kKvm;
}

}  // namespace tollbox::executor
