#include "executor-svc/launchers/gvisor/platform.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

namespace tollbox::executor {
namespace {

std::string CpuinfoWith(std::string_view flags) {
  return absl::StrCat("processor\t: 0\nflags\t\t: fpu ", flags, "\nvmx flags\t: vnmi ept\n\n");
}

TEST(GvisorPlatform, IsKvmOnlyIfItsTrialPasses) {
  for (const char* flags : {"vmx sse2", "sse2 svm"}) {
    EXPECT_EQ(ChooseGvisorPlatform(CpuinfoWith(flags), [] { return absl::OkStatus(); }),
              GvisorPlatform::kKvm);
    EXPECT_EQ(ChooseGvisorPlatform(CpuinfoWith(flags), [] { return absl::UnavailableError("no"); }),
              GvisorPlatform::kSystrap);
  }
}

TEST(GvisorPlatform, KvmIsNotTriedWithoutHardwareOfItsOwn) {
  for (const std::string& cpuinfo : {CpuinfoWith("sse2"), CpuinfoWith("svm_lock"),
                                     CpuinfoWith("vmx hypervisor"), std::string()}) {
    const auto try_kvm = [&] {
      ADD_FAILURE() << "KVM was tried with " << cpuinfo;
      return absl::OkStatus();
    };
    EXPECT_EQ(ChooseGvisorPlatform(cpuinfo, try_kvm), GvisorPlatform::kSystrap);
  }
}

}  // namespace
}  // namespace tollbox::executor
