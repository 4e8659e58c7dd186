#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <string_view>

namespace tollbox::executor {

// How gVisor catches a job's system calls and page faults.
enum class GvisorPlatform { kSystrap, kKvm };

// KVM, if `cpuinfo` shows a real processor that has virtualization, and a job then passes
// `try_kvm`. In a virtual machine KVM is not even tried: nested, it is slower than systrap, and its
// device may have no hardware behind it.
GvisorPlatform ChooseGvisorPlatform(std::string_view cpuinfo,
                                    absl::FunctionRef<absl::Status()> try_kvm);

}  // namespace tollbox::executor
