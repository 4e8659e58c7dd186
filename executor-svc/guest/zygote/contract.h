#pragma once

#include <cstddef>

// What the executor and a zygote say to each other.
//
// A zygote starts with three descriptors:
//   kControlDescriptor  where it sends kReady. It closes just before the zygote's sandboxes die.
//   kSetupDescriptor    a file of [seccomp filter, the Start that the loaded program stands for]
//   kProxyDescriptor     a packet socket, where each packet asks for one sandbox
//
// A request holds [the size of each scratch folder, the init's arguments...]. Its descriptors are
// the init's control socket, its proxy socket if it has network, and the cgroup files to join.
//
// On the control socket, the new sandbox first sends a packet of one byte and its own pidfd. Then
// comes kReady, as from any init, or kFailed with the cause in words.
namespace tollbox::executor::guest {

inline constexpr int kSetupDescriptor = 4;
inline constexpr size_t kMaxRequestBytes = 2048;

}  // namespace tollbox::executor::guest
